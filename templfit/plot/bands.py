"""CLs and limits: against the POI, against a mass, and over a plane of two."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from matplotlib.figure import Figure
from matplotlib.tri import TriAnalyzer, Triangulation
from scipy.special import ndtri

from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import InputError, located
from templfit.infer.encoding import numbers
from templfit.infer.regions import Piece
from templfit.infer.rows import median_of
from templfit.plot.canvas import BANDS, BLUE, GREY, RED, Look, drawing, expect, label_rows

CLS = r"$\mathrm{CL_s}$"


def _band_label(quantiles: Sequence[float], k: int) -> str:
    sigmas = float(ndtri(quantiles[-1 - k]))
    return (
        rf"Expected $\pm{sigmas:.0f}\sigma$"
        if abs(sigmas - round(sigmas)) < 0.05
        else f"Expected, {quantiles[-1 - k] - quantiles[k]:.0%}"
    )


def _draw_bands(
    ax: Any,
    x: Any,
    observed: Any,
    expected: Array,
    quantiles: Sequence[float],
    median: str = "Expected",
    ceiling: float = np.inf,
) -> None:
    """``expected`` is [points, quantiles]."""
    if not np.isnan(observed).all():
        ax.plot(x, observed, "o-" if len(x) < 40 and x[0] != x[-1] else "-", color="black", label="Observed", zorder=4)
    if 0.5 in quantiles:
        ax.plot(x, expected[:, quantiles.index(0.5)], "--", color="black", label=median, zorder=3)
    expected = np.minimum(expected, ceiling)
    for level, k in enumerate(reversed(range(len(quantiles) // 2))):
        style = {"color": BANDS[level % 2], "linewidth": 0, "zorder": 2 - level / 10}
        ax.fill_between(x, expected[:, k], expected[:, -1 - k], label=_band_label(quantiles, k), **style)


def _limit_title(result: Any, poi: str) -> str:
    level = f"{100 * result.cl:g}% CL"
    middle = median_of(result.quantiles, result.expected)
    has_expected = middle is not None and np.isfinite(middle)
    if np.isnan(result.observed):
        if has_expected:
            return f"Expected limit at {level}: {poi} < {middle:.3g}"
        return f"Expected limit at {level}" + (": none" if middle == np.inf else "")
    title = f"{poi} < {result.observed:.3g} at {level}"
    if result.observed == np.inf:
        title = f"No upper limit on {poi} at {level}"
    if has_expected:
        return f"{title} ({middle:.3g} expected)"
    return title + (" (none expected)" if middle == np.inf else "")


def _draw_limits_alone(ax: Any, result: Any) -> None:
    """An infinite end of the band runs out of the frame."""
    gaps = [high for low, high in result.excluded if low < result.observed]
    ends = np.array([result.observed, *result.expected, *gaps])
    right = 1.1 * ends[np.isfinite(ends)].max(initial=0) or 1.0
    expected = np.minimum(result.expected, right)
    middle = median_of(result.quantiles, result.expected)
    if np.isfinite(result.observed):
        ax.vlines(result.observed, -0.4, 0.4, "black", label="Observed", zorder=4)
    if middle is not None and np.isfinite(middle):
        ax.vlines(middle, -0.4, 0.4, "black", "--", label="Expected", zorder=3)
    for level, k in enumerate(reversed(range(len(expected) // 2))):
        if expected[k] < right:
            style = {"color": BANDS[level % 2], "zorder": 2 - level / 10, "label": _band_label(result.quantiles, k)}
            ax.barh(0, expected[-1 - k] - expected[k], 0.8, expected[k], **style)
    if np.isinf(result.expected).any():
        ax.plot(right, 0, ">", color="black", clip_on=False, zorder=5, label="Expected: no end")
    ax.set(xlabel="Upper limit", xlim=(0, right))


def _mark_excluded(ax: Any, excluded: Sequence[Piece]) -> None:
    left, right = ax.get_xlim()
    for low, high in excluded:
        if low < right and high > left:
            style = {"facecolor": "none", "edgecolor": GREY, "hatch": "//", "linewidth": 0, "zorder": 2.5}
            ax.axvspan(max(low, left), min(high, right), label="Excluded", **style)


def limit(result: Any, **look: Unpack[Look]) -> Figure:
    """CLs against the POI, with its expected bands; or, if the result has no curves, the limits alone."""
    expect(result, "limit", "toy limit")
    with drawing(result, **look) as canvas:
        poi = canvas.name(result.poi)
        if len(result.values):
            (ax,) = canvas.axes()
            curves = np.array(result.curves, float)
            _draw_bands(ax, result.values, curves[:, 0], curves[:, 1:], result.quantiles)
            ax.axhline(1 - result.cl, color=RED, linewidth=1, zorder=3, label=f"{CLS} = {1 - result.cl:.3g}")
            ax.set(xlabel=poi, ylabel=CLS, ylim=(0, 1.05), xlim=(result.values[0], result.values[-1]))
        else:
            (ax,) = canvas.axes(height=2.3)
            _draw_limits_alone(ax, result)
            label_rows(ax, [poi])
        _mark_excluded(ax, result.excluded)
        ax.set_title(_limit_title(result, poi))
        canvas.legend(ax)
    return canvas.figure


def _points(results: Any, count: int) -> tuple[Sequence[str], Array, list[Mapping[str, Any]]]:
    """The names of the coordinates, their values [points, count] in order, and the JSON keys of each point."""
    if isinstance(results, Mapping):
        for key, result in results.items():
            with located(f"the result at {key}"):
                expect(result, "limit", "toy limit", "cls", "toy cls")
        labels, listed = (
            ["mass", "second mass"][:count],
            [(np.ravel(key), result.content()) for key, result in results.items()],
        )
    else:
        expect(results, "patchset")
        labels, listed = results.labels, [(point["values"], point) for point in results.points if "error" not in point]
    try:
        places = np.array([place for place, _ in listed], float).reshape(len(listed), -1)
    except ValueError:
        raise InputError("this figure needs points whose values are numbers") from None
    varying = np.flatnonzero(np.ptp(places, axis=0) > 0) if listed else np.zeros(0, int)
    if len(varying) != count or len({"observed" in point for _, point in listed}) > 1:
        raise InputError(f"this figure needs results of one kind that vary in {count} value(s), not in {len(varying)}")
    for key in ("cl", "poi", "quantiles"):
        for (place, point), (origin, first) in ((pair, listed[0]) for pair in listed):
            if point.get(key) != first.get(key):
                at = [", ".join(map(str, own)) for own in (origin, place)]
                raise InputError(
                    f"the results at {at[0]} and {at[1]} differ in {key}: {first.get(key)} and {point.get(key)}"
                )
    order = np.lexsort(places[:, varying].T)
    return [labels[k] for k in varying], places[order][:, varying], [listed[k][1] for k in order]


def _columns(points: Sequence[Mapping[str, Any]], *keys: str) -> list[Array]:
    return [np.array([numbers(point[key]) for point in points]) for key in keys]


def _observed_and_expected(points: Sequence[Mapping[str, Any]]) -> list[Array]:
    return _columns(points, *(("observed", "expected") if "observed" in points[0] else ("CLs_obs", "CLs_exp")))


def limits(results: Any, *, log: bool | None = None, **look: Unpack[Look]) -> Figure:
    """Limits, or CLs, against a mass: from a patchset, or from results by mass such as {120: limit, 125: limit}."""
    (name,), places, points = _points(results, 1)
    masses = places[:, 0]
    observed, expected = _observed_and_expected(points)
    first = points[0]
    is_limit = "observed" in first
    finite = np.append(observed[np.isfinite(observed)], expected[np.isfinite(expected)])
    inner = [(mass, gap) for mass, point in zip(masses, points, strict=True) for gap in _excluded_below_limit(point)]
    finite = np.append(finite, [gap for _, gap in inner])
    lowest, highest = (finite.min(), finite.max()) if finite.size else (0.5, 2.0)
    is_log = highest > 30 * lowest if log is None else log
    with drawing(results, **look) as canvas:
        (ax,) = canvas.axes()
        # An infinite end of a band runs out of the frame, and a line breaks there.
        top = highest * (2 if is_log else 1.15)
        _draw_bands(ax, masses, observed, expected, first["quantiles"], ceiling=top)
        ax.set(xlabel=canvas.name(name), xlim=masses[[0, -1]], yscale="log" if is_log else "linear")
        ax.set_ylabel(f"{100 * first['cl']:g}% CL limit on {canvas.name(first['poi'])}" if is_limit else CLS)
        for mass, gap in inner:
            ax.vlines(mass, *gap, GREY, linewidth=4, zorder=3.5, clip_on=False, label="Also excluded")
        if np.isinf(observed).any():
            unlimited = masses[np.isinf(observed)]
            ax.plot(
                unlimited, np.full(len(unlimited), top), "^", color="black", clip_on=False, zorder=5, label="No limit"
            )
        if np.isinf(observed).any() or np.isinf(expected).any():
            ax.set_ylim(top=top)
        if not is_limit:
            ax.set_ylim(max(min(lowest, 0.02), 1e-7) if is_log else 0, 1.1)
        if lowest / 2 < (level := 1 if is_limit else 0.05) < 2 * highest:
            ax.axhline(level, color=RED, linewidth=1, zorder=3, label="Excluded below")
        canvas.legend(ax)
    return canvas.figure


def _excluded_below_limit(point: Mapping[str, Any]) -> list[Piece]:
    return [(low, high) for low, high in numbers(point.get("excluded", ())) if low < numbers(point["observed"])]


def _depth_of_exclusion(point: Mapping[str, Any]) -> float:
    """How far a POI of 1 lies inside an excluded range, in its logarithm; negative if it is allowed."""
    edges = [*np.ravel(_excluded_below_limit(point)), numbers(point["observed"])]
    with np.errstate(divide="ignore"):
        distance = float(np.abs(np.log(edges)).min())
    is_excluded = sum(edge < 1 for edge in edges) % 2 == 1
    return distance if is_excluded else -distance


def lep(results: Any, **look: Unpack[Look]) -> Figure:
    """The test statistic against a mass, with its bands without signal, from CLs with toys: LEP's -2 ln Q."""
    (name,), places, points = _points(results, 1)
    if not all(point.get("q_background") for point in points):
        raise InputError("this figure needs CLs from toys, such as with --toys N --test-stat lep")
    observed, background, signal = _columns(points, "q", "q_background", "q_signal")
    statistic = (next(iter(results.values())) if isinstance(results, Mapping) else results).settings.get("test_stat")
    with drawing(results, **look) as canvas:
        (ax,) = canvas.axes(8.4)
        _draw_bands(ax, places[:, 0], observed, background, points[0]["quantiles"], "Expected without signal")
        ax.plot(places[:, 0], signal, "-.", color=RED, label="Expected with signal", zorder=3)
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set(
            xlabel=canvas.name(name),
            xlim=places[[0, -1], 0],
            ylabel=r"$-2\,\ln Q$" if statistic in ("lep", "tevatron") else "Test statistic",
        )
        canvas.legend(ax)
    return canvas.figure


def exclusion(results: Any, *, cl: float = 0.95, **look: Unpack[Look]) -> Figure:
    """The excluded part of a plane of two masses: where CLs is below 1 - ``cl``, or a POI of 1 is excluded.

    CLs as a number of sigmas, or the limit's logarithm, is interpolated linearly between the points.
    """
    check_number("cl", cl, 0, 1)
    names, places, points = _points(results, 2)
    values = np.column_stack(_observed_and_expected(points))
    has_observed = not np.isnan(values[:, 0]).all()
    if not has_observed:
        values[:, 0] = 1.0  # Blinded data exclude nothing.
    # Above 0 is excluded.
    if "observed" in points[0]:
        cl = points[0]["cl"]
        heights = -np.log(values)
        if has_observed:
            heights[:, 0] = [_depth_of_exclusion(point) for point in points]
        # A point without a limit is as far from excluded as any other.
        furthest = np.abs(heights[np.isfinite(heights)]).max(initial=1.0)
        heights = heights.clip(-furthest, furthest)
    else:
        heights = ndtri((1 - cl) / 2) - ndtri(values.clip(1e-15, 1) / 2)
    try:
        triangles = Triangulation(*(places / np.ptp(places, axis=0)).T).triangles
    except (RuntimeError, ValueError):
        raise InputError("a contour needs at least three points that do not lie on one line") from None
    mesh = Triangulation(places[:, 0], places[:, 1], triangles)
    # An obtuse sliver along the border joins distant points, and would claim the untested strip between them.
    corners = (places / np.ptp(places, axis=0))[triangles]
    a, b, c = np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)).T
    slivers = TriAnalyzer(mesh).get_flat_tri_mask(0.05) & (c**2 - a**2 - b**2 > 1.6 * a * b)
    mesh.set_mask((slivers & ~slivers.all()) | np.isnan(heights).any(axis=1)[triangles].any(axis=1))
    if (quantiles := points[0]["quantiles"])[len(quantiles) // 2] != 0.5 or len(quantiles) % 2 == 0:
        raise InputError("a contour needs quantiles with the median, 0.5, in their middle")
    with drawing(results, **look) as canvas:
        (ax,), heights, middle = canvas.axes(8, 5.2), np.nan_to_num(heights), 1 + len(quantiles) // 2
        contours = [(0, RED, "-", "Observed")] if has_observed else []
        for column, colour, line, label in (*contours, (middle, "black", "--", "Expected")):
            ax.tricontour(mesh, heights[:, column], [0], colors=colour, linestyles=line, linewidths=2, zorder=4)
            ax.plot([], [], line, color=colour, linewidth=2, label=label)
        if middle > 1:
            ax.tricontourf(mesh, heights[:, middle - 1], [0, 1e3], colors=BANDS[1], antialiased=False)
            ax.tricontourf(mesh, heights[:, middle + 1], [0, 1e3], colors="white", antialiased=False)
            ax.fill_between([], [], color=BANDS[1], label=_band_label(quantiles, middle - 2))
        if has_observed:
            excluded = heights[:, 0] > 0
            ax.plot(*places[excluded].T, "o", color=BLUE, markersize=3, label="Excluded point")
            ax.plot(*places[~excluded].T, "x", color=GREY, label="Allowed point")
        else:
            ax.plot(*places.T, "x", color=GREY, label="Tested point")
        ax.use_sticky_edges = False
        ax.set(xlabel=canvas.name(names[0]), ylabel=canvas.name(names[1]), title=f"Exclusion at {100 * cl:g}% CL")
        canvas.legend(ax)
    return canvas.figure
