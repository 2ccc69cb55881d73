"""The points of MultiDimFit's grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.cli.cms.arguments import Options, option
from templfit.cli.cms.job import Job, Located
from templfit.cli.cms.methods.fitting import Ends
from templfit.cli.cms.values import boolean, integer, names, number

_MOST_POINTS = 10**7


def _counts(text: str) -> tuple[int, ...]:
    return tuple(map(integer(1), names(text)))


def _check_size(points: int) -> None:
    if points > _MOST_POINTS:
        raise InputError(f"the grid has more points than the limit of {_MOST_POINTS:,}")


@dataclass(frozen=True, kw_only=True)
class Grid(Options):
    points: int = option("--points", read=integer(1), default=50)
    points_by_axis: tuple[int, ...] = option("--gridPoints", read=_counts, default=())
    first_point: int = option("--firstPoint", read=integer(0), default=0)
    last_point: int | None = option("--lastPoint", read=integer(0))
    aligns_edges: bool = option("--alignEdges", read=boolean, default=False)
    reach_in_errors: float = option("--autoRange", read=number, default=-1.0)
    reach: float = option("--centeredRange", read=number, default=-1.0)

    def random_points(self, job: Job, ranges: Mapping[str, Ends]) -> Mapping[str, Array]:
        _check_size(self.points)
        generator = np.random.default_rng(job.options.seed)
        return {name: generator.uniform(low, high, self.points) for name, (low, high) in ranges.items()}

    def grid_points(self, ranges: Mapping[str, Ends], best: Located) -> Mapping[str, Array]:
        """In the order of their rows."""
        counts = self._counts(len(ranges))
        scanned = list(ranges)
        axes = [self._axis(low, high, count) for (low, high), count in zip(ranges.values(), counts, strict=True)]
        meshes = np.meshgrid(*axes, indexing="ij")
        if len(axes) > 2:  # Only in two dimensions is the first Combine's outer loop.
            meshes = tuple(mesh.T for mesh in meshes)
        size = meshes[0].size
        last = size - 1 if self.last_point is None else self.last_point
        chosen = np.arange(self.first_point, min(last + 1, size))
        if not chosen.size:
            raise InputError(f"--firstPoint and --lastPoint leave none of the grid's {size} points")
        if len(scanned) == 1:
            low, high = ranges[scanned[0]]
            steps = size - 1 if self.aligns_edges else size
            if (best.values[scanned[0]] - low) * steps > last * (high - low):  # Combine starts near the best fit.
                chosen = chosen[::-1]
        elif chosen.size == size:
            return dict(zip(scanned, meshes, strict=True))
        return {name: mesh.ravel()[chosen] for name, mesh in zip(scanned, meshes, strict=True)}

    def _counts(self, axes: int) -> Sequence[int]:
        if self.points_by_axis and len(self.points_by_axis) != axes:
            raise InputError(f"--gridPoints needs a number for each of the {axes} scanned parameters")
        side = round(self.points ** (1 / axes))
        counts = self.points_by_axis or [side if side**axes >= self.points else side + 1] * axes
        _check_size(math.prod(counts))
        return counts

    def scanned_range(self, name: str, whole: Ends, best: Located) -> Ends:
        low, high = whole
        reach = self.reach_in_errors * best.errors.get(name, math.nan) if self.reach_in_errors > 0 else self.reach
        if reach > 0:
            low = max(low, best.values[name] - reach)
            high = min(high, best.values[name] + reach)
        if not math.isfinite(high - low):
            raise InputError(f"{name} has no finite range to scan; give one with --setParameterRanges")
        return Ends(low, high)

    def _axis(self, low: float, high: float, count: int) -> Array:
        if self.aligns_edges:
            return np.linspace(low, high, count)
        return low + (np.arange(count) + 0.5) * (high - low) / count
