"""Print the topics of a folder of text files, or of the bundled docstring corpus."""

import argparse
import time
from pathlib import Path

from sklearn.feature_extraction.text import CountVectorizer

from skmixture import SnapshotMixtureEstimator, top_words
from skmixture.datasets import load_docstrings

_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")


def _decode(content: bytes) -> str:
    """Read text as editors save it; a binary file gives none."""
    if content.startswith(_BYTE_ORDER_MARKS):
        return content.decode("utf-16", errors="replace")
    if b"\0" in content:
        return ""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def _read_folder(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder.")
    texts = [
        _decode(path.read_bytes())
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(p[0] == "." for p in path.relative_to(folder).parts)
    ]
    if not any(texts):
        raise ValueError(f"{folder} holds no text files.")
    return [text for text in texts if text]


def main(arguments: list[str] | None = None) -> None:
    """Fit topics, and print each one's weight and top words."""
    parser = argparse.ArgumentParser("python -m skmixture", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="one document a file")
    parser.add_argument("-k", "--topics", type=int, default=10, help="default: 10")
    options = parser.parse_args(arguments)
    try:
        texts = (
            _read_folder(options.folder) if options.folder else load_docstrings().data
        )
        vectoriser = CountVectorizer(
            stop_words="english",
            token_pattern=r"\b[^\W\d_]{3,}\b",
            min_df=min(3, 1 + len(texts) // 100),
        )
        counts = vectoriser.fit_transform(texts)
        start = time.perf_counter()
        model = SnapshotMixtureEstimator(options.topics).fit(counts)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    seconds = time.perf_counter() - start
    print(f"{len(texts)} documents, {counts.shape[1]} words, fitted in {seconds:.2f} s")
    topics = top_words(model, vectoriser.vocabulary_, n_words=8, relevance=0.6)
    for weight, words in zip(
        model.weights_[: model.n_components_], topics, strict=False
    ):
        print(f"{weight:6.1%}  {' '.join(words)}")


if __name__ == "__main__":
    main()
