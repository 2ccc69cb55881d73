"""Scans of the likelihood over one or two quantities."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count, check_number
from templfit.base.errors import InputError
from templfit.base.jsontext import Document
from templfit.base.parallel import Workers, for_device
from templfit.base.tables import Table
from templfit.base.threads import one_thread
from templfit.infer.fit import BestFit
from templfit.infer.interval import ONE_SIGMA, slice_ends
from templfit.infer.problem import Options, Problem
from templfit.infer.result import Result, encode
from templfit.infer.slices import Slice, check_not_lower, from_best_fit, responses
from templfit.likelihood.protocol import Likelihood

MAX_POINTS = 1_000_000
_SIGMAS = 3.0  # the reach of a scan that chooses its own range
_STRIP = 25  # points that are fitted side by side
_SCREENED_STEPS = 10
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

    Every few steps are screened for other minima. A lower one is followed back through the steps before it.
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
        screen = step % max(len(grid) // _SCREENED_STEPS, 1) == 0 or step == len(grid) - 1
        x, rises[step], reached[step] = held.fit(
            values, start, warm=len(recent) > 1, tolerance=_TOLERANCE, screen=screen
        )
        recent = [*recent[-2:], np.where(np.isfinite(rises[step])[:, None], x, held.best.x)]
        if np.fmin.reduce(rises[step]) < lowest[0]:
            lowest = np.nanmin(rises[step]), x[np.nanargmin(rises[step])]
        jumped = np.flatnonzero((np.abs(x - start).max(axis=1) > _JUMP) & np.isfinite(rises[step]))
        _follow_back(held, grid[:step], rises, reached, jumped, x[jumped])
    return rises, reached, lowest[1]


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


def _own_range(held: Slice, name: str, derived: Mapping[str, str]) -> tuple[float, float]:
    single = Slice(held.problem, held.best, [name], derived)
    ends, _ = slice_ends(single, _SIGMAS)
    low, high = np.where(np.isfinite(ends), ends, single.centre + np.array([-10, 10]) * single.errors)
    return float(low), float(high)


@one_thread
def scan(
    model: Likelihood,
    parameters: Sequence[str] | str | None = None,
    *,
    points: int = 41,
    ranges: Mapping[str, Sequence[float]] | None = None,
    profile: bool = True,
    derived: Mapping[str, str] | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = False,
    **options: Unpack[Options],
) -> ScanResult:
    """-2 ln L above the best fit, on a grid of one or two parameters or ``derived`` formulas; by default the POIs.

    A range that is not given reaches 3 sigma. Without ``profile``, the other parameters stay at the best fit.
    """
    problem, texts, given = Problem(model, **options), dict(derived or {}), dict(ranges or {})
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
        axes = [_axis(name, given[name] if name in given else _own_range(held, name, texts), points) for name in names]
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, points, len(names))
        if not profile:
            return held, axes, _unprofiled(held, grid.reshape(-1, len(names)))
        if held.tether and device != "cpu":
            raise InputError("a scan of a derived quantity runs only on the CPU")
        width, held.problem = _STRIP if device == "cpu" else points, problem.on(device)
        strips = [grid[:, first : first + width] for first in range(0, points, width)]
        with Workers(held, for_device(device, workers, scheduler), scheduler, progress) as pool:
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
