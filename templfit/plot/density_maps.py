"""Unbinned data and the fitted density in two observables."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from templfit.base.arrays import Array
from templfit.likelihood.panels import Plane
from templfit.likelihood.poisson import poisson_errors
from templfit.plot.canvas import Canvas

_PANEL = (4.7, 3.9)  # inches
_CONTOURS = 7
_LOG_DEPTH = 1e-5  # of the highest density
_LEAST_PULL_REACH = 3.0


def draw_planes(canvas: Canvas, planes: Sequence[Plane], titles: Sequence[str], curve_label: str, log: bool) -> None:
    """A row for each: the data, the density and the pulls; or the density alone."""
    has_data = any(np.isfinite(plane["data"]).any() for plane in planes)
    columns = 3 if has_data else 1
    width, height = _PANEL if has_data else (6.0, 4.8)
    axes = canvas.axes(width * columns, height * len(planes), len(planes), columns)
    for row, (plane, title) in enumerate(zip(planes, titles, strict=True)):
        in_row = axes[row * columns : (row + 1) * columns]
        if has_data:
            _draw_comparison(in_row, plane, title, curve_label, log)
        else:
            label = "Probability density" if plane.get("normalised") else "Events / unit area"
            _draw_density(in_row[0], plane, plane["density"], _scale([plane["density"]], log), label)
            in_row[0].set_title(title)
        quantities = map(canvas.quantity, plane["observables"], plane["labels"], plane["units"])
        across, up = quantities
        for ax in in_row:
            ax.set(xlabel=across, ylabel=up, xlim=plane["edges"][0][[0, -1]], ylim=plane["edges"][1][[0, -1]])


def _draw_comparison(axes: Sequence[Axes], plane: Plane, title: str, curve_label: str, log: bool) -> None:
    of_data, of_curve, of_pulls = axes
    areas = np.outer(*map(np.diff, plane["edges"]))
    usual_area = float(np.median(areas))
    counts = plane["data"] * usual_area / areas
    density = plane["density"] * usual_area
    scale = _scale([counts, density], log)
    label = "Events / bin" if np.allclose(areas, usual_area) else "Events / median bin"
    _draw_map(of_data, plane["edges"], counts, "Blues", scale, label)
    _draw_density(of_curve, plane, density, scale, label)

    residuals = plane["data"] - plane["expected"]
    down, up = [np.sqrt(plane["data_variances"])] * 2 if plane["weighted"] else poisson_errors(plane["data"].ravel())
    pulls = residuals / np.where(residuals > 0, down.reshape(areas.shape), up.reshape(areas.shape))
    reach = np.max(np.abs(pulls), where=np.isfinite(pulls), initial=_LEAST_PULL_REACH)
    _draw_map(of_pulls, plane["edges"], pulls, "RdBu_r", Normalize(-reach, reach), "Pull")
    of_data.set_title(f"{title}\nData")
    of_curve.set_title(curve_label)
    of_pulls.set_title("Pulls")


def _scale(maps: Sequence[Array], log: bool) -> Normalize:
    values = np.concatenate(maps, axis=None)
    values = values[np.isfinite(values)]
    highest = values.max(initial=0) or 1.0
    if log:
        return LogNorm(max(values[values > 0].min(initial=highest / 10), _LOG_DEPTH * highest), highest)
    return Normalize(values.min(initial=0), highest)


def _draw_map(ax: Axes, places: Sequence[Array], values: Array, colours: str, scale: Normalize, label: str) -> None:
    mesh = ax.pcolormesh(*places, np.ma.masked_invalid(values.T), cmap=colours, norm=scale, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=label)


def _draw_density(ax: Axes, plane: Plane, density: Array, scale: Normalize, label: str) -> None:
    _draw_map(ax, plane["grid"], density, "Blues", scale, label)
    levels = np.asarray(scale.inverse(np.linspace(0, 1, _CONTOURS + 2)[1:-1]))
    if np.nanmin(density) < np.nanmax(density):
        ax.contour(*plane["grid"], density.T, levels, colors="0.2", linewidths=0.5)
