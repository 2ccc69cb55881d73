"""Scans of the likelihood over one or two quantities."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count, check_number
from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.base.parallel import Workers
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.blinding import stand_in
from templfit.infer.fit import BestFit
from templfit.infer.interval import ONE_SIGMA
from templfit.infer.pieces import minima_in_region, slice_region
from templfit.infer.problem import Options, Problem
from templfit.infer.result import Result, encode
from templfit.infer.slices import Slice, check_not_lower, from_best_fit, responses
from templfit.likelihood.model import Model

MAX_POINTS = 1_000_000
_SIGMAS = 3.0  # the reach of a scan that chooses its own range
_STRIP = 25  # points that are fitted side by side
_IN_GAPS = 0.2  # the part of the points that goes between the pieces of a region
_JUMP = 0.3  # a fit that ends this far from its start may have changed minimum
_TOLERANCE = 9e-4  # tight enough that the screen also tries places that look a little higher
_EXTRAPOLATION = ([1.0], [-1.0, 2.0], [1.0, -3.0, 3.0])  # from the last one, two or three fits


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ScanResult(Result):
    """``twice_delta_nll`` has one axis for each name. It is NaN where a fit failed."""

    kind = "scan"
    names: tuple[str, ...]
    axes: tuple[tuple[float, ...], ...]
    twice_delta_nll: Array
    best: Mapping[str, float]

    @property
    def failures(self) -> int:
        return int(np.isnan(self.twice_delta_nll).sum())

    def contours(self, cl: float = ONE_SIGMA) -> list[Array]:
        """The edge of the region at ``cl``: lines of points [n, 2] for two quantities, or the crossings for one."""
        from scipy.special import chdtri

        level = np.sqrt(chdtri(len(self.names), 1 - check_number("cl", cl, 0, 1)))
        roots, axes = np.sqrt(np.clip(self.twice_delta_nll, 0, 1e6)), [np.array(axis) for axis in self.axes]
        if len(axes) == 2:
            from contourpy import contour_generator

            return [np.asarray(line) for line in contour_generator(axes[0], axes[1], roots.T).lines(level)]
        (k,) = np.nonzero((roots[:-1] - level) * (roots[1:] - level) < 0)
        return [axes[0][k] + (level - roots[k]) / (roots[k + 1] - roots[k]) * np.diff(axes[0])[k]]

    def content(self) -> Document:
        return {**super().content(), "contours": {f"{cl:.4g}": encode(self.contours(cl)) for cl in (ONE_SIGMA, 0.95)}}

    def tables(self) -> Iterator[Table]:
        if len(self.names) == 1:
            yield Table(
                "Scan", [self.names[0], "-2 delta ln L"], list(zip(self.axes[0], self.twice_delta_nll, strict=True))
            )
            return
        rows = []
        for cl in (ONE_SIGMA, 0.95):
            if lines := self.contours(cl):
                rows.append(
                    [
                        f"{cl:.1%}",
                        *(
                            f"{low:.4g} to {high:.4g}"
                            for low, high in zip(np.vstack(lines).min(0), np.vstack(lines).max(0), strict=True)
                        ),
                    ]
                )
        yield Table(
            f"Extent of the contours of a {' x '.join(str(len(axis)) for axis in self.axes)} scan",
            ["CL", *self.names],
            rows,
        )


def _fit_strip(held: Slice, grid: Array) -> tuple[Array, Array, Array]:
    """Fit a grid [steps, points, quantities] step by step, each step from the trend of those before it.

    Every point is searched for other minima. A lower one is also followed back through the steps before it.
    """
    recent, rises, reached = list[Array](), np.empty(grid.shape[:2]), np.empty(grid.shape)
    lowest = np.inf, held.best.x
    for step, values in enumerate(grid):
        if not recent:
            start = held.best.x + (np.zeros((len(values), 1)) if held.tether else _linear_moves(held, values))
        else:
            start = np.tensordot(_EXTRAPOLATION[len(recent[-3:]) - 1], np.array(recent[-3:]), 1)
            # Where the trend is broken, as by a change of minimum, the last fit is the safer start.
            linear = 2 * recent[-1] - recent[-2] if len(recent) > 1 else start
            start = np.where(np.abs(start - linear).max(axis=1, keepdims=True) < 0.1, start, recent[-1])
        x, rises[step], reached[step] = held.fit(values, start, warm=len(recent) > 1, tolerance=_TOLERANCE)
        _spread_sideways(held, values, x, rises[step], reached[step])
        recent = [*recent[-2:], np.where(np.isfinite(rises[step])[:, None], x, held.best.x)]
        if np.fmin.reduce(rises[step]) < lowest[0]:
            lowest = np.nanmin(rises[step]), x[np.nanargmin(rises[step])]
        jumped = np.flatnonzero((np.abs(x - start).max(axis=1) > _JUMP) & np.isfinite(rises[step]))
        _follow_back(held, grid[:step], rises, reached, jumped, x[jumped])
    return rises, reached, lowest[1]


def _spread_sideways(held: Slice, values: Array, x: Array, rises: Array, reached: Array) -> None:
    """Points without a fit are tried again from a neighbour that has one, for as long as that helps."""
    for shift in (1, -1):
        sources = np.flatnonzero(np.isfinite(rises))
        while sources.size:
            points = sources + shift
            points = points[(points >= 0) & (points < len(values))]
            points = points[~np.isfinite(rises[points])]
            if not points.size:
                break
            found, rise, at = held.fit(values[points], x[points - shift], tolerance=_TOLERANCE)
            mended = np.isfinite(rise)
            sources = points[mended]
            x[sources] = found[mended]
            rises[sources] = rise[mended]
            reached[sources] = at[mended]


def _follow_back(held: Slice, grid: Array, rises: Array, reached: Array, points: Array, x: Array) -> None:
    for step in reversed(range(len(grid))):
        if not points.size:
            return
        x, rise, at = held.fit(grid[step, points], x, tolerance=_TOLERANCE, screen=False)
        lower = (rise < rises[step, points] - _TOLERANCE) | (np.isnan(rises[step, points]) & ~np.isnan(rise))
        points, x = points[lower], x[lower]
        rises[step, points], reached[step, points] = rise[lower], at[lower]


def _linear_moves(held: Slice, values: Array) -> Array:
    follows = responses(held.best, held.positions)
    moves: Array = (values - held.centre) @ np.linalg.pinv(follows[:, held.positions], 1e-9) @ follows
    return moves


def _own_axes(held: Slice, names: Sequence[str], derived: Mapping[str, str], points: int) -> dict[str, Array]:
    """Axes that cover all pieces of the region of each quantity."""
    if not names:
        return {}
    minima = minima_in_region(held.best, held.positions, _SIGMAS)
    axes = {}
    for name in names:
        single = Slice(held.problem, held.best, [name], derived)
        ends = np.ravel(slice_region(single, minima, _SIGMAS).pieces)
        finite = np.append(ends[np.isfinite(ends)], single.centre)
        ends = np.nan_to_num(
            ends, neginf=finite.min() - 10 * single.errors[0], posinf=finite.max() + 10 * single.errors[0]
        )
        # Each piece gets an equal share of the points, however narrow it is.
        shares = np.where(np.arange(len(ends) - 1) % 2, _IN_GAPS, 1 - _IN_GAPS)
        axes[name] = np.interp(np.linspace(0, shares.sum(), points), np.append(0, shares.cumsum()), ends)
    return axes


@one_thread
def scan(
    model: Model,
    parameters: Sequence[str] | str | None = None,
    *,
    points: int = 41,
    ranges: Mapping[str, Sequence[float]] | None = None,
    profile: bool = True,
    derived: Mapping[str, str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = False,
    **options: Unpack[Options],
) -> ScanResult:
    """-2 ln L above the best fit, on a grid of one or two parameters or ``derived`` formulas; by default the POIs.

    A range that is not given reaches 3 sigma. Without ``profile``, the other parameters stay at the best fit.

    >>> model = templfit.load("examples/search.json").model()
    >>> rises = templfit.scan(model, "mu", ranges={"mu": (0, 2)}, points=11).twice_delta_nll
    """
    problem, texts, given = stand_in(Problem(model, **options)), dict(derived or {}), dict(ranges or {})
    listed = (
        [parameters]
        if isinstance(parameters, str)
        else list((() if texts else problem.pois) if parameters is None else parameters)
    )
    names = list(dict.fromkeys([*listed, *texts]))
    if len(names) not in (1, 2) or set(given) - set(names):
        raise InputError(
            f"a scan takes one or two quantities, and ranges only for those; it was given {names} and {list(given)}"
        )
    points = check_count("points", points, 2, MAX_POINTS ** (1 / len(names)))

    def work(best: BestFit) -> tuple[Slice, list[Array], Array]:
        held = Slice(problem, best, names, texts)
        if (held.blinded and given) or (held.tether and not profile):
            raise InputError(
                "a blinded scan chooses its own range"
                if held.blinded and given
                else "a derived quantity must be profiled"
            )
        by_name = {name: _axis(name, ends, points) for name, ends in given.items()}
        by_name |= _own_axes(held, [name for name in names if name not in given], texts, points)
        axes = [by_name[name] for name in names]
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, points, len(names))
        if not profile:
            return held, axes, _unprofiled(held, grid.reshape(-1, len(names)))
        strips = [grid[:, first : first + _STRIP] for first in range(0, points, _STRIP)]
        with Workers(held, workers, scheduler, progress) as pool:
            done = pool.map(_fit_strip, strips, "scan")
        rises, reached = (np.concatenate([part[k] for part in done], axis=1) for k in (0, 1))
        inside = ((grid >= held.low) & (grid <= held.high)).all(axis=-1)
        if np.fmin.reduce(rises, axis=None, where=inside, initial=0.0) < -1e-3:
            check_not_lower(
                best, best.found.value + [np.nanmin(part[0]) for part in done], np.array([part[2] for part in done])
            )
        if held.tether:
            rises = _onto_grid(rises, grid - reached, held.springs(held.tether).stiffness(grid))
        return held, axes, rises

    held, axes, rises = from_best_fit(problem, work)
    if failed := np.isnan(rises).sum():
        problem.note(f"{failed} fits of the scan did not converge; their points are empty")
    if held.blinded:
        problem.note("blinded, and so given relative to the best fit: {}", names)
    origin = held.centre * held.blinded
    return ScanResult(
        names=tuple(names),
        axes=tuple((axis - zero).tolist() for axis, zero in zip(axes, origin, strict=True)),
        twice_delta_nll=2 * rises.reshape([points] * len(names)) / held.best.covariance.inflation[held.positions[0]],
        best=dict(zip(names, (held.centre - origin).tolist(), strict=True)),
        **problem.record(profile=profile, derived=texts),
    )


def _axis(name: str, ends: Sequence[float], points: int) -> Array:
    if np.shape(ends) != (2,):
        raise InputError(f"the range of {name!r} needs two numbers")
    low = check_number(f"the lower end of {name!r}", ends[0])
    return np.linspace(low, check_number(f"the upper end of {name!r}", ends[1], low), points)


def _unprofiled(held: Slice, values: Array) -> Array:
    batch, rises = held.problem.batch(1), []
    for chunk in np.array_split(values, -(-len(values) // batch.likelihood.batch_size)):
        x = np.tile(held.best.x, (len(chunk), 1))
        x[:, held.positions] = chunk
        with np.errstate(all="ignore"):
            rises.append(batch.evaluate(x).value - held.best.found.value)
    return np.concatenate(rises)


def _onto_grid(rises: Array, gaps: Array, stiffness: Array) -> Array:
    """A spring stops just short of its anchor, and its force is the slope of the profile there.

    One that stays far from its anchor shows that the formula cannot have that value.
    """
    work = (stiffness * gaps**2).sum(axis=-1)
    return np.where((work < 10) | np.isnan(rises), rises + work, np.inf)
