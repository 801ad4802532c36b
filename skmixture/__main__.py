"""Print the topics of a folder of text files, or of the bundled docstring corpus."""

import argparse
import io
import re
import sys
import time
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from skmixture import KSpikeMixtureEstimator, SnapshotMixtureEstimator, topic_table
from skmixture.datasets import load_docstrings

_NOT_TEXT = "Save each document as a plain .txt file."
_TABLE = (
    "Save each row's text as a file of its own, or in Python pass the column to a "
    "pipeline of CountVectorizer and SnapshotMixtureEstimator."
)
_ADVICE = {
    **dict.fromkeys([".csv", ".tsv", ".jsonl", ".ndjson", ".xls", ".xlsx"], _TABLE),
    **dict.fromkeys([".doc", ".docx", ".odt", ".pdf", ".rtf"], _NOT_TEXT),
}
# Left to choose among all code pages, the detector often reads Western text as Central
# European. These are Unicode, and the usual legacy page of each script.
_ENCODINGS = (
    "ascii utf_8 utf_16 utf_16_le utf_32 cp1251 cp1252 cp1253 cp1255 cp1256 koi8_r "
    "gb18030 big5 cp932 cp949"
)
# Python's \w leaves out combining marks, such as the vowels of Hindi and Thai.
_MARKS = "".join(
    c for c in map(chr, range(0x20000)) if unicodedata.category(c)[0] == "M"
)
_WORD = re.compile(rf"[^\W\d_](?:[^\W\d_]|[{_MARKS}\u200c\u200d])*")


def _decode(path: Path) -> str | None:
    """Return a file's text, or None if it is binary."""
    match = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS.split()).best()
    return None if match is None or "\0" in str(match) else str(match)


def _read_folder(folder: Path) -> list[str]:
    if not folder.is_dir():
        advice = _ADVICE.get(folder.suffix.lower(), "Give one with a file a document.")
        raise ValueError(f"{folder} is not a folder. {advice}")
    texts, skipped = [], defaultdict(list)
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if not path.is_file() or any(part[0] == "." for part in name.parts):
            continue
        advice = _ADVICE.get(path.suffix.lower(), "")
        if advice or (text := _decode(path)) is None:
            skipped[path.suffix.lower(), advice or _NOT_TEXT].append(name)
        elif text.strip():
            texts.append(text)
    for (suffix, advice), names in skipped.items():
        files = f"{len(names)} {suffix or 'other'} file{'s' * (len(names) > 1)}"
        print(f"Skipped {files}, such as {names[0]}. {advice}", file=sys.stderr)
    if not texts:
        raise ValueError(f"{folder} holds no text files.")
    return texts


def _words(text: str) -> list[str]:
    """Find the words of three bytes or more: three ASCII letters, or one ideograph."""
    words = _WORD.findall(unicodedata.normalize("NFKC", text).lower())
    return [w for w in words if len(w.encode()) >= 3 and w not in ENGLISH_STOP_WORDS]


def _function_words(counts: sparse.csr_matrix, words: np.ndarray) -> np.ndarray:
    """Mark the function words of any language: short, common, and in most clusters."""
    clusters = KSpikeMixtureEstimator(6).fit(counts)
    table = clusters.word_counts_[clusters.weights_ > 0]
    totals = np.ravel(counts.sum(axis=0))
    rates = table / table.sum(axis=1, keepdims=True) / (totals / totals.sum())
    spread = np.quantile(rates, 0.5, axis=0, method="lower") > 1 / 6
    common = totals >= np.sort(totals)[-200:][0]
    marked = spread & common & np.array([len(word) <= 6 for word in words])
    return marked & (len(table) > 1 and not marked.all())


def main(arguments: list[str] | None = None) -> None:
    """Fit topics, and print each one's share and words."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser("python -m skmixture", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="one document a file")
    parser.add_argument("-k", "--topics", type=int, default=10, help="default: 10")
    options = parser.parse_args(arguments)
    if options.topics < 1:
        parser.error(f"-k must be at least 1, got {options.topics}.")
    try:
        texts = (
            _read_folder(options.folder) if options.folder else load_docstrings().data
        )
        vectoriser = CountVectorizer(
            analyzer=_words, min_df=min(3, 1 + len(texts) // 100)
        )
        counts = vectoriser.fit_transform(texts)
        words = vectoriser.get_feature_names_out()
        if options.folder:
            kept = ~_function_words(counts, words)
            counts, words = counts[:, kept], words[kept]
        start = time.perf_counter()
        model = SnapshotMixtureEstimator(options.topics).fit(counts)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    seconds = time.perf_counter() - start
    print(f"{len(texts)} documents, {counts.shape[1]} words, fitted in {seconds:.2f} s")
    table = topic_table(model, vocabulary=words, n_words=8)
    for share, best in zip(table["share"], table["distinctive_words"], strict=True):
        print(f"{share:6.1%}  {' '.join(best)}")


if __name__ == "__main__":
    main()
