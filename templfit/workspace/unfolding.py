"""Unfolding as a fit with one POI for each truth bin."""

from collections.abc import Mapping
from typing import Any

from templfit.base.errors import InputError, located
from templfit.base.kinds import Count
from templfit.edit.editing import with_config
from templfit.edit.histograms import from_any, without_flow
from templfit.workspace.building import Builder
from templfit.workspace.workspace import Workspace


def unfolding(
    response: Any, data: Any, backgrounds: Mapping[str, Any] | None = None, *, tikhonov: float = 0.0, order: Count = 2
) -> Workspace:
    """A workspace whose POIs mu_0, mu_1... scale the truth bins: the unfolded spectrum is mu times the simulated truth.

    ``response[i, j]`` is the expected yield in reconstructed bin j from truth bin i. ``tikhonov`` adds its square times
    the squared differences of mu, of the given ``order``, to -2 ln L.

    >>> workspace = templfit.unfolding([[80, 15], [10, 50]], [95, 70])
    >>> unfolded = templfit.fit(workspace.model())
    """
    with located("the response"):
        histogram = from_any(list(response) if isinstance(response, tuple) else response)
    if histogram.values.ndim != 2:
        raise InputError("the response must have a truth axis and a reconstructed axis")
    matrix = without_flow(histogram.values, None).reshape(len(histogram.values) - 2, -1)
    pois = [f"mu_{k}" for k in range(len(matrix))]
    builder = Builder(poi=pois, source="the unfolding")
    builder.add_channel("reco", data)
    for k, (poi, row) in enumerate(zip(pois, matrix, strict=True)):
        builder.add_sample("reco", f"truth_{k}", row, normfactors=[poi], group="signal")
        builder.set_parameter(poi, bounds=[[None, None]])  # A bound at 0 would bias the spectrum.
    for name, background in (backgrounds or {}).items():
        builder.add_sample("reco", name, background)
    workspace = builder.workspace()
    if not tikhonov:
        return workspace
    penalty = {"parameters": pois, "tikhonov": {"strength": tikhonov, "order": order}}
    return workspace.derive(
        {
            **workspace.document,
            "measurements": [with_config(workspace.document["measurements"][0], {"correlations": [penalty]})],
        }
    )
