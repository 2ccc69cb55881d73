"""The histograms of a build. All are ordered before any is filled, so that each tree is read once."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from templfit.base.errors import InputError
from templfit.base.files import note_input
from templfit.edit.histograms import Histogram, added
from templfit.formats.filling import Binning, Filling, TreePath, Variation, filled
from templfit.formats.remote import RemoteFile, is_url
from templfit.formats.rootfile import RootFiles


@dataclass(frozen=True, eq=False)
class Order:
    content: Histogram | Filling
    scale: float


class Orders:
    """Order in a ``with`` block, then ``read_trees``, and then index it with each order. Paths may have wildcards."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = RootFiles()
        self._paths = cache(self._matching_paths)
        self._fillings: list[Filling] = []
        self._filled: dict[Filling, Histogram] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def of_histograms(self, files: Sequence[str], name: str, scale: float = 1.0) -> Order:
        return Order(added([self._histogram(path, name) for path in self._paths(*files)]), scale)

    def of_trees(
        self, files: Sequence[str], tree: str, binning: Binning, variation: Variation, place: str, scale: float = 1.0
    ) -> Order:
        all_increase = all(len(edges) > 1 and np.greater(edges[1:], edges[:-1]).all() for edges in binning.edges)
        if len(binning.variables) != len(binning.edges) or not all_increase:
            raise InputError(
                "a channel that is filled from trees needs a 'variable' and increasing 'edges' for each axis"
            )
        filling = Filling([TreePath(path, tree) for path in self._paths(*files)], binning, variation, place)
        self._fillings.append(filling)
        return Order(filling, scale)

    def read_trees(self, workers: int | None, scheduler: object) -> None:
        self._filled = filled(self._fillings, workers, scheduler)

    def __getitem__(self, order: Order) -> Histogram:
        histogram = self._filled[order.content] if isinstance(order.content, Filling) else order.content
        variances = None if histogram.variances is None else histogram.variances * order.scale**2
        return replace(histogram, values=histogram.values * order.scale, variances=variances)

    def _histogram(self, path: Path | RemoteFile, name: str) -> Histogram:
        return path.histogram(name) if isinstance(path, RemoteFile) else self._files.histogram_with_flow(path, name)

    def _matching_paths(self, *patterns: str) -> list[Path | RemoteFile]:
        """Each file once."""
        paths: dict[Path | RemoteFile, Path | RemoteFile] = {}
        for pattern in patterns:
            if is_url(pattern):
                paths |= {file: file for file in RemoteFile(pattern).matches()}
                continue
            for name in sorted(glob.glob(pattern, root_dir=self._folder, recursive=True)) or [pattern]:
                path = self._folder / name
                note_input(path)
                if not path.is_file():
                    raise InputError(f"there is no file {str(path)!r}")
                paths[path.resolve()] = path.absolute()
        return list(paths.values())
