"""From values to a ROOT file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.rootoutput.values import Contents, Folder, Histogram, Text, Tree


def write_root(path: Path, contents: Contents) -> None:
    """Writes straight to ``path``; ``base.files`` makes that atomic."""
    import uproot

    with uproot.recreate(path) as file:
        for name, value in contents.items():
            match value:
                case Folder():
                    file.mkdir(name)
                case Text(text):
                    file[name] = text
                case Tree(branches, title):
                    tree = file.mktree(name, {key: column.dtype for key, column in branches.items()}, title=title)
                    if len(next(iter(branches.values()))):
                        tree.extend(dict(branches))
                case Histogram():
                    file[name] = _histogram(value)


def _axis(name: str, edges: Array, labels: Sequence[str]) -> Any:
    from uproot.writing import identify

    texts = [identify.to_TObjString(label) for label in labels]
    for number, text in enumerate(texts, 1):
        text._bases[0]._members["@fUniqueID"] = number
    listed = identify.to_THashList(texts) if texts else None
    return identify.to_TAxis(name, "", len(edges) - 1, edges[0], edges[-1], np.asarray(edges, float), fLabels=listed)


def _histogram(item: Histogram) -> Any:
    from uproot.writing import identify

    values = np.pad(item.values, 1).T.ravel().astype(">f4" if item.single_precision else ">f8")
    variances = np.zeros(len(values)) if item.errors is None else np.pad(item.errors, 1).T.ravel() ** 2
    axes = [_axis(name, edges, item.labels) for name, edges in zip(("xaxis", "yaxis"), item.edges, strict=False)]
    if len(axes) == 1:
        return identify.to_TH1x(None, item.title, values, item.values.size, 0, 0, 0, 0, variances, *axes)
    return identify.to_TH2x(None, item.title, values, item.values.size, 0, 0, 0, 0, 0, 0, 0, variances, *axes)
