"""Keeping the content of an output file true to its name."""

import os
from pathlib import PurePath

from templfit.base.errors import InputError

# What is written, and the suffix to suggest for it.
_USUAL = {
    "JSON": ".json",
    "JSON lines": ".jsonl",
    "XML": ".xml",
    "ROOT": ".root",
    "HTML": ".html",
    "CSV": ".csv",
    "LaTeX": ".tex",
    "Markdown": ".md",
    "a datacard": ".txt",
    "plain text": ".txt",
}
# JSON is valid YAML.
_ALSO_TRUE = {"JSON": (".yaml", ".yml"), "JSON lines": (".json",), "HTML": (".htm",), "plain text": (".md",)}
# Suffixes that promise a format. Any other, such as .txt, .out or .mH125, may name any content.
_PROMISING = {
    *(".json", ".xml", ".root", ".html", ".htm", ".csv", ".tsv", ".tex", ".md", ".toml", ".yaml", ".yml"),
    *(".pdf", ".png", ".svg", ".jpg", ".jpeg", ".gif", ".eps", ".ps", ".tif", ".tiff", ".webp"),
    *(".npy", ".npz", ".pkl", ".pickle", ".h5", ".hdf5", ".nc", ".parquet", ".feather", ".arrow", ".sqlite", ".db"),
    *(".xls", ".xlsx", ".ods", ".doc", ".docx", ".py", ".ipynb", ".c", ".yoda"),
    *(".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z"),
}
_NEVER_GZIPPED = ("ROOT", "JSON lines")


def is_gzipped(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def check_suffix(path: str | os.PathLike[str], content: str) -> None:
    """Refuse a name that promises another format than ``content``, which is a key of ``_USUAL``."""
    name = PurePath(os.fspath(path).lower())
    suffix = PurePath(name.stem).suffix if is_gzipped(path) and content not in _NEVER_GZIPPED else name.suffix
    if suffix in _PROMISING and suffix not in (_USUAL[content], *_ALSO_TRUE.get(content, ())):
        raise InputError(
            f"{os.fspath(path)}: this output is {content}, not a {suffix} file; end its name in {_USUAL[content]}"
        )
