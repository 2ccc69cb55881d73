"""The data and the fitted density of one channel in two observables."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.likelihood.events import Events
from templfit.likelihood.panels import PanelChoices, Plane
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.likelihood.unbinned.views import View, described_observable, finite_or_nan, middles

_GRID = 100  # points of the density along each observable
_AT_ONCE = 500  # points; each may need a quadrature
_EVENTS_IN_BIN = 10  # on average
_FEWEST_BINS = 8
_MOST_DEFAULT_BINS = 30
_MOST_CELLS = 250_000


def channel_plane(channel: EventChannel, x: Array, events: Events, choices: PanelChoices, has_data: bool) -> Plane:
    names = choices.plane
    observables = [described_observable(channel, name) for name in names]
    if categories := [item.name for item in observables if item.states]:
        raise InputError(f"a plane needs continuous observables, and {categories[0]!r} has states")
    view = View(channel, channel.compiled.scope(x), events, names, choices)
    bins = int(np.clip(np.sqrt(events.sums[1] * has_data / _EVENTS_IN_BIN), _FEWEST_BINS, _MOST_DEFAULT_BINS))
    across, up = (view.axis(name, bins) for name in names)
    edges = [across.edges, up.edges]
    is_shown = np.outer(across.has_data, up.has_data) & has_data
    if is_shown.size > _MOST_CELLS:
        raise InputError(f"a plane of {is_shown.size:,} bins is more than the limit of {_MOST_CELLS:,}")
    counts, variances = view.counts(edges, view.slices)
    grid = [middles(np.linspace(ends[0], ends[-1], _GRID + 1)) for ends in edges]

    # A numerical integral takes many ranges of only one observable at a time.
    columns = {names[0]: (across.edges[:-1], across.edges[1:])}
    expected = [view.in_bins({**columns, names[1]: row}, view.slices) for row in pairwise(up.edges.tolist())]
    density = [finite_or_nan(view.density(part.columns, view.slices)) for part in _pairs(names, grid).chunks(_AT_ONCE)]
    return Plane(
        channel=channel.name,
        observables=list(names),
        labels=[item.label or "" for item in observables],
        units=[item.unit or "" for item in observables],
        selection=view.selection(view.slices),
        weighted=events.is_weighted,
        normalised=False,
        edges=edges,
        data=np.where(is_shown, counts, np.nan),
        data_variances=np.where(is_shown, variances, np.nan),
        expected=finite_or_nan(np.transpose(expected)),
        grid=grid,
        density=np.concatenate(density).reshape(_GRID, _GRID),
    )


def _pairs(names: Sequence[str], values: Sequence[Array]) -> Events:
    """Each value of the first observable with each of the second."""
    columns = np.meshgrid(*values, indexing="ij")
    return Events({name: column.ravel() for name, column in zip(names, columns, strict=True)})
