"""The excluded part of a plane of two masses."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.tri import TriAnalyzer, Triangulation
from scipy.special import ndtri

from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import InputError, located
from templfit.plot.bands import bands_of
from templfit.plot.canvas import Look, drawing
from templfit.plot.frames import Skyline
from templfit.plot.grids import Grid, Point, Results, grid_of
from templfit.plot.styles import BANDS, BLUE, GREY, RED
from templfit.plot.surfaces import Surface

_SMALLEST_CLS = 1e-15
_BEYOND_ALL_DEPTHS = 1e3
_THEORY = r"Observed $\pm1\sigma_\mathrm{theory}$"
_SKYLINE_COLUMNS = 40
_FLAT = 0.05  # the ratio of a sliver's inner to its outer circle
_OBTUSE = -0.8  # the cosine of its widest angle


def exclusion(
    results: Results,
    *,
    cl: float = 0.95,
    theory: float | None = None,
    theory_results: tuple[Results, Results] | None = None,
    smoothing: float = 0.0,
    show_points: bool = True,
    **look: Unpack[Look],
) -> Figure:
    """The excluded part of a plane of two masses: where CLs is below 1 - ``cl``, or a POI of 1 is excluded.

    CLs as a number of sigmas, or the limit's logarithm, is interpolated smoothly between the points.

    Args:
        results: CLs or limits, from a patchset or by their two masses.
        cl: The confidence level, for CLs. Limits have their own.
        theory: For limits, the relative error of the signal's cross-section. It gives a band about the observed line.
        theory_results: In place of that, the results with the cross-section lowered and raised.
        smoothing: Above 0, lines may miss the points, which evens out MC noise. 1 is mild.
        show_points: Whether to mark the tested points.
    """
    check_number("cl", cl, 0, 1)
    if smoothing:
        check_number("smoothing", smoothing, 0)
    grid = grid_of(results, 2)
    cl = grid.points[0].cl or cl
    has_observed = not np.isnan(grid.observed()).all()
    depths = _depths(grid, cl, has_observed)
    mesh = _mesh(grid.places, depths)
    quantiles = grid.points[0].quantiles
    median = len(quantiles) // 2
    if quantiles[median] != 0.5 or len(quantiles) % 2 == 0:
        raise InputError("a contour needs quantiles with the median, 0.5, in their middle")
    varied = _theory_depths(grid, cl, theory, theory_results)
    observed, *expected = depths.T
    surface = Surface(mesh, smoothing)
    with drawing(grid.settings, look) as canvas:
        (ax,) = canvas.axes(6.6, 5.6) if canvas.is_for_paper else canvas.axes(8, 5.2)
        drawn = [surface.through(expected[median])]
        if has_observed:
            drawn.append(surface.through(observed))
            _draw_contour(ax, surface.mesh, drawn[-1], RED, "-", "Observed")
            for of_theory in varied:
                drawn.append(surface.through(of_theory))
                _draw_contour(ax, surface.mesh, drawn[-1], RED, ":", _THEORY, width=1.2)
        _draw_contour(ax, surface.mesh, drawn[0], "black", "--", "Expected")
        if len(quantiles) > 1:
            band = bands_of(quantiles)[0]
            drawn.append(surface.through(expected[band.low]))
            _fill_excluded(ax, surface.mesh, drawn[-1], BANDS[1])
            _fill_excluded(ax, surface.mesh, surface.through(expected[band.high]), "white")
            ax.fill_between([], [], color=BANDS[1], label=band.label)
        nodes = np.column_stack([surface.mesh.x, surface.mesh.y])
        covered = nodes[np.max(drawn, axis=0) > 0]
        if show_points:
            _draw_points(ax, grid.places, observed if has_observed else None)
            covered = np.concatenate([covered, grid.places])
            ax.use_sticky_edges = False
        ax.set(xlabel=canvas.name(grid.names[0]), ylabel=canvas.name(grid.names[1]))
        canvas.describe(ax, [f"Exclusion at {100 * cl:g}% CL"], _skyline(grid.places, covered))
        canvas.legend(ax)
    return canvas.figure


def _theory_depths(grid: Grid, cl: float, theory: float | None, results: Sequence[Results] | None) -> list[Array]:
    """The observed depths with the cross-section lowered and raised, if that is asked for."""
    if theory is not None and results is not None:
        raise InputError("give either theory or theory_results, not both")
    if theory is not None:
        check_number("theory", theory, 0, 1)
        if not grid.points[0].is_limit:
            raise InputError("theory needs limits; for CLs, give theory_results with the signal lowered and raised")
        return [_capped(_observed_depths(grid, poi)) for poi in (1 - theory, 1 + theory)]
    depths = []
    for number, result in enumerate(results or ()):
        with located(f"theory_results[{number}]"):
            varied = grid_of(result, 2)
            if not np.array_equal(varied.places, grid.places):
                raise InputError("its points must be those of the nominal results")
            if varied.points[0].cl not in (None, cl):
                raise InputError(f"its limits are at a CL of {varied.points[0].cl}, not {cl}")
            depths.append(_depths(varied, cl, has_observed=True)[:, 0])
            if np.isnan(depths[-1]).any():
                raise InputError("it needs an observed result at every point")
    return depths


def _draw_points(ax: Axes, places: Array, observed: Array | None) -> None:
    if observed is None:
        ax.plot(*places.T, "x", color=GREY, label="Tested point")
        return
    is_excluded = observed > 0
    ax.plot(*places[is_excluded].T, "o", color=BLUE, markersize=3, label="Excluded point")
    ax.plot(*places[~is_excluded].T, "x", color=GREY, label="Allowed point")


def _skyline(places: Array, covered: Array) -> Skyline:
    """Of the ``covered`` places, in columns across all that were tested."""
    edges = np.linspace(places[:, 0].min(), places[:, 0].max(), _SKYLINE_COLUMNS + 1)
    heights = np.full(_SKYLINE_COLUMNS, places[:, 1].min())
    np.maximum.at(heights, np.digitize(covered[:, 0], edges[1:-1]), covered[:, 1])
    return Skyline(edges, heights)


def _depths(grid: Grid, cl: float, has_observed: bool) -> Array:
    """[points, observed and each quantile]: how far each is excluded; negative if it is allowed."""
    values = np.column_stack([grid.observed(), grid.expected()])
    if not has_observed:
        values[:, 0] = 1.0  # Blinded data exclude nothing.
    if not grid.points[0].is_limit:
        sigmas: Array = ndtri((1 - cl) / 2) - ndtri(values.clip(_SMALLEST_CLS, 1) / 2)
        return sigmas
    depths: Array = -np.log(values)
    if has_observed:
        depths[:, 0] = _observed_depths(grid, 1.0)
    return _capped(depths)


def _capped(depths: Array) -> Array:
    """A point without a limit is as far from excluded as any other."""
    furthest = np.abs(depths[np.isfinite(depths)]).max(initial=1.0)
    return depths.clip(-furthest, furthest)


def _observed_depths(grid: Grid, poi: float) -> Array:
    return np.array([_observed_depth(point, poi) for point in grid.points])


def _observed_depth(point: Point, poi: float) -> float:
    """How far this value of the POI lies inside an excluded range, in its logarithm."""
    edges = np.array([*np.ravel(point.excluded_below_limit()), point.limit]) / poi
    with np.errstate(divide="ignore"):
        distance = float(np.abs(np.log(edges)).min())
    is_excluded = sum(edge < 1 for edge in edges) % 2 == 1
    return distance if is_excluded else -distance


def _mesh(places: Array, depths: Array) -> Triangulation:
    """Without the triangles that touch a point of unknown depth."""
    scaled = places / np.ptp(places, axis=0)
    try:
        triangles = Triangulation(*scaled.T).triangles
    except (RuntimeError, ValueError):
        raise InputError("a contour needs at least three points that do not lie on one line") from None
    mesh = Triangulation(places[:, 0], places[:, 1], triangles)
    # An obtuse sliver along the border joins distant points, and would claim the untested strip between them.
    corners = scaled[triangles]
    short, middle, long = np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)).T
    is_obtuse = short**2 + middle**2 - long**2 < 2 * _OBTUSE * short * middle
    slivers = TriAnalyzer(mesh).get_flat_tri_mask(_FLAT) & is_obtuse
    hidden = np.isnan(depths[triangles]).any(axis=(1, 2))
    if hidden.all():
        raise InputError("a contour needs three neighbouring points with results")
    mesh.set_mask(hidden if slivers.all() else hidden | slivers)
    return mesh


def _draw_contour(
    ax: Axes, mesh: Triangulation, depths: Array, colour: str, line: str, label: str, width: float = 2
) -> None:
    ax.tricontour(mesh, depths, [0], colors=colour, linestyles=line, linewidths=width, zorder=4)
    ax.plot([], [], line, color=colour, linewidth=width, label=label)


def _fill_excluded(ax: Axes, mesh: Triangulation, depths: Array, colour: str) -> None:
    ax.tricontourf(mesh, depths, [0, _BEYOND_ALL_DEPTHS], colors=colour, antialiased=False)
