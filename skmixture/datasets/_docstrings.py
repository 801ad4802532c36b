"""A real corpus that every installation already has."""

import re
from importlib.util import find_spec
from pathlib import Path

from sklearn.utils import Bunch

_PACKAGES = ("numpy", "scipy", "sklearn")
_DOCSTRING = re.compile(r':\n\s+r?"""(.*?)"""', re.DOTALL)
_FIRST_SECTION = re.compile(r"\n[^\n]*\n\s*-{3,}|>>>")
_MARKUP = re.compile(r"(:\w+:)?`+[^`]*`+|\.\. \w+::.*|\\\w+|Read more in the")
_MIN_WORDS = 20


def load_docstrings() -> Bunch:
    """Load the prose of the docstrings in the installed numpy, scipy and scikit-learn.

    The texts are by those projects' authors, under their BSD licences, and vary a
    little with their versions. They are read from the source files, up to the
    first section or example, without markup.

    Returns
    -------
    Bunch
        `data` is a list of a few thousand texts. `target` gives the subpackage of
        each, such as ``"scipy.signal"``.

    Examples
    --------
    >>> from skmixture.datasets import load_docstrings
    >>> corpus = load_docstrings()
    >>> len(corpus.data) > 1000, "scipy.signal" in corpus.target
    (True, True)
    """
    found: dict[str, str] = {}
    for package in _PACKAGES:
        root = Path(find_spec(package).origin).parent  # type: ignore[union-attr, arg-type]
        for path in sorted(root.rglob("*.py")):
            folders = path.relative_to(root).parts[:-1]
            if {"tests", "externals", "distutils", "_lib"}.intersection(folders):
                continue
            for docstring in _DOCSTRING.findall(path.read_text(encoding="utf-8")):
                words = _MARKUP.sub(" ", _FIRST_SECTION.split(docstring, 1)[0]).split()
                if len(words) >= _MIN_WORDS:
                    found.setdefault(" ".join(words), ".".join([package, *folders[:1]]))
    return Bunch(data=list(found), target=list(found.values()))
