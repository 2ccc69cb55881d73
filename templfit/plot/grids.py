"""Limits or CLs at many masses, from a patchset or from separate results, in one form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.infer.encoding import decode, stored
from templfit.infer.hypotest import HypotestResult, ToyHypotestResult
from templfit.infer.limit import LimitResult
from templfit.infer.patchset import PatchsetResult
from templfit.infer.regions import Piece
from templfit.infer.settings import Settings

ResultsByMass = Mapping[float | tuple[float, ...], LimitResult | HypotestResult | ToyHypotestResult]
Results = PatchsetResult | ResultsByMass


@dataclass(frozen=True, kw_only=True)
class Point:
    """The keys that figures read of a saved limit or CLs."""

    poi: str
    quantiles: Sequence[float]
    # Of a limit.
    cl: float | None = None
    limit: float = field(default=np.nan, metadata=stored("observed"))
    expected_limits: Sequence[float] = field(default=(), metadata=stored("expected"))
    excluded: Sequence[Piece] = ()
    # Of CLs.
    cls: float = field(default=np.nan, metadata=stored("CLs_obs"))
    expected_cls: Sequence[float] = field(default=(), metadata=stored("CLs_exp"))
    q: float = np.nan
    q_background: Sequence[float] = ()
    q_signal: float = np.nan

    @property
    def is_limit(self) -> bool:
        return self.cl is not None

    def excluded_below_limit(self) -> list[Piece]:
        return [(low, high) for low, high in self.excluded if low < self.limit]


class Grid(NamedTuple):
    names: Sequence[str]  # of the coordinates
    places: Array  # [points, coordinates], in rising order
    points: Sequence[Point]
    settings: Settings

    def observed(self) -> Array:
        return np.array([point.limit if point.is_limit else point.cls for point in self.points])

    def expected(self) -> Array:
        """[points, quantiles]"""
        return np.array([point.expected_limits if point.is_limit else point.expected_cls for point in self.points])


def settings_of(results: Results) -> Settings:
    if isinstance(results, PatchsetResult):
        return results.settings
    return next((result.settings for result in results.values()), Settings())


def count_coordinates(results: Results) -> int:
    """Those that are not the same at all points."""
    if isinstance(results, PatchsetResult):
        places = [point["values"] for point in results.points]
    else:
        places = [np.ravel(key).tolist() for key in results]
    return sum(len(set(column)) > 1 for column in zip(*places, strict=False))


def grid_of(results: Results, count: int) -> Grid:
    """Of the points that did not fail, which must vary in ``count`` coordinates."""
    names: Sequence[str]
    if isinstance(results, PatchsetResult):
        names = results.labels
        given = [point["values"] for point in results.points if "error" not in point]
        points = [decode(Point, point) for point in results.points if "error" not in point]
    else:
        given = [np.ravel(key).tolist() for key in results]
        points = [decode(Point, result.content()) for result in results.values()]
        names = ["mass", "second mass"]
    try:
        places = np.array(given, float).reshape(len(points), -1)
    except ValueError:
        raise InputError("this figure needs points whose values are numbers") from None
    varying = np.flatnonzero(np.ptp(places, axis=0) > 0)
    if len(varying) != count or len({point.is_limit for point in points}) > 1:
        raise InputError(f"this figure needs results of one kind that vary in {count} value(s), not in {len(varying)}")
    _check_alike(given, points)
    order = np.lexsort(places[:, varying].T)
    shown_names = [names[k] if k < len(names) else f"value {k + 1}" for k in varying]
    return Grid(shown_names, places[order][:, varying], [points[k] for k in order], settings_of(results))


def _check_alike(places: Sequence[Sequence[float | str]], points: Sequence[Point]) -> None:
    for key in ("cl", "poi", "quantiles"):
        first = getattr(points[0], key)
        for place, point in zip(places, points, strict=True):
            if getattr(point, key) != first:
                both = " and ".join(", ".join(map(str, values)) for values in (places[0], place))
                raise InputError(f"the results at {both} differ in {key}: {first} and {getattr(point, key)}")
