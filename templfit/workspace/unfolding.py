"""Unfolding as a fit with one POI for each truth bin."""

from collections.abc import Mapping

from templfit.base.arrays import Array
from templfit.base.errors import InputError, located
from templfit.base.kinds import Count
from templfit.edit.histograms import HistogramLike, from_any, without_flow
from templfit.model.measurements import Correlation
from templfit.model.single_parts import decode_part
from templfit.workspace.building import Builder
from templfit.workspace.workspace import Workspace

_SOURCE = "the unfolding"
_CHANNEL = "reco"


def unfolding(
    response: HistogramLike,
    data: HistogramLike | None,
    backgrounds: Mapping[str, HistogramLike] | None = None,
    *,
    tikhonov: float = 0.0,
    order: Count = 2,
) -> Workspace:
    """A workspace whose POIs mu_0, mu_1... scale the truth bins: the unfolded spectrum is mu times the simulated truth.

    ``response[i, j]`` is the expected yield in reconstructed bin j from truth bin i. ``tikhonov`` adds its square times
    the squared differences of mu, of the given ``order``, to -2 ln L.

    >>> workspace = templfit.unfolding([[80, 15], [10, 50]], [95, 70])
    >>> unfolded = templfit.fit(workspace.model())
    """
    matrix = _response_matrix(response)
    pois = [f"mu_{position}" for position in range(len(matrix))]
    builder = Builder(poi=pois, source=_SOURCE)
    builder.add_channel(_CHANNEL, data)
    for position, poi in enumerate(pois):
        builder.add_sample(_CHANNEL, f"truth_{position}", matrix[position], normfactors=[poi], group="signal")
        builder.set_parameter(poi, bounds=[[None, None]])  # A bound at 0 would bias the spectrum.
    for name, background in (backgrounds or {}).items():
        builder.add_sample(_CHANNEL, name, background)
    workspace = builder.workspace()
    if not tikhonov:
        return workspace
    penalty = decode_part(
        {"parameters": pois, "tikhonov": {"strength": tikhonov, "order": order}}, Correlation, _SOURCE
    )
    measurement = workspace.chosen.replace(config=workspace.chosen.config.replace(correlations=(penalty,)))
    return workspace.derive(workspace.declaration.replace(measurements=(measurement,)))


def _response_matrix(response: HistogramLike) -> Array:
    with located("the response"):
        # A tuple has the rows here, and not contents and edges.
        values = from_any(list(response) if isinstance(response, tuple) else response).values
    if values.ndim != 2:
        raise InputError("the response must have a truth axis and a reconstructed axis")
    truth_bins = len(values) - 2  # without underflow and overflow
    return without_flow(values, None).reshape(truth_bins, -1)
