"""The excluded part of a plane of two masses."""

from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.tri import TriAnalyzer, Triangulation
from scipy.special import ndtri

from templfit.base.arrays import Array
from templfit.base.checks import check_number
from templfit.base.errors import InputError
from templfit.plot.bands import bands_of
from templfit.plot.canvas import Look, drawing
from templfit.plot.grids import Grid, Point, Results, grid_of
from templfit.plot.styles import BANDS, BLUE, GREY, RED

_SMALLEST_CLS = 1e-15
_BEYOND_ALL_DEPTHS = 1e3
_FLAT = 0.05  # the ratio of a sliver's inner to its outer circle
_OBTUSE = -0.8  # the cosine of its widest angle


def exclusion(results: Results, *, cl: float = 0.95, **look: Unpack[Look]) -> Figure:
    """The excluded part of a plane of two masses: where CLs is below 1 - ``cl``, or a POI of 1 is excluded.

    CLs as a number of sigmas, or the limit's logarithm, is interpolated linearly between the points.
    """
    check_number("cl", cl, 0, 1)
    grid = grid_of(results, 2)
    cl = grid.points[0].cl or cl
    has_observed = not np.isnan(grid.observed()).all()
    depths = _depths(grid, cl, has_observed)
    mesh = _mesh(grid.places, depths)
    quantiles = grid.points[0].quantiles
    median = len(quantiles) // 2
    if quantiles[median] != 0.5 or len(quantiles) % 2 == 0:
        raise InputError("a contour needs quantiles with the median, 0.5, in their middle")
    observed, *expected = np.nan_to_num(depths).T
    with drawing(grid.settings, look) as canvas:
        (ax,) = canvas.axes(8, 5.2)
        if has_observed:
            _draw_contour(ax, mesh, observed, RED, "-", "Observed")
        _draw_contour(ax, mesh, expected[median], "black", "--", "Expected")
        if len(quantiles) > 1:
            band = bands_of(quantiles)[0]
            ax.tricontourf(mesh, expected[band.low], [0, _BEYOND_ALL_DEPTHS], colors=BANDS[1], antialiased=False)
            ax.tricontourf(mesh, expected[band.high], [0, _BEYOND_ALL_DEPTHS], colors="white", antialiased=False)
            ax.fill_between([], [], color=BANDS[1], label=band.label)
        if has_observed:
            is_excluded = observed > 0
            ax.plot(*grid.places[is_excluded].T, "o", color=BLUE, markersize=3, label="Excluded point")
            ax.plot(*grid.places[~is_excluded].T, "x", color=GREY, label="Allowed point")
        else:
            ax.plot(*grid.places.T, "x", color=GREY, label="Tested point")
        ax.use_sticky_edges = False
        ax.set(xlabel=canvas.name(grid.names[0]), ylabel=canvas.name(grid.names[1]))
        ax.set_title(f"Exclusion at {100 * cl:g}% CL")
        canvas.legend(ax)
    return canvas.figure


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
        depths[:, 0] = [_observed_depth(point) for point in grid.points]
    # A point without a limit is as far from excluded as any other.
    furthest = np.abs(depths[np.isfinite(depths)]).max(initial=1.0)
    return depths.clip(-furthest, furthest)


def _observed_depth(point: Point) -> float:
    """How far a POI of 1 lies inside an excluded range, in its logarithm."""
    edges = [*np.ravel(point.excluded_below_limit()), point.limit]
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
    mesh.set_mask(hidden if slivers.all() else hidden | slivers)
    return mesh


def _draw_contour(ax: Axes, mesh: Triangulation, depths: Array, colour: str, line: str, label: str) -> None:
    ax.tricontour(mesh, depths, [0], colors=colour, linestyles=line, linewidths=2, zorder=4)
    ax.plot([], [], line, color=colour, linewidth=2, label=label)
