"""sWeights (Pivk and Le Diberder, physics/0402083): weights that project one component out of the data."""

from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, InputError, choose
from templfit.base.kinds import shown
from templfit.base.lists import distinct
from templfit.likelihood.model import Model
from templfit.model.pdfs.composite import Sum


def sweights(model: Model, fit: Any, channel: str | None = None) -> dict[str, Array]:
    """For each pdf of a sum with free yields, a weight for each row of the data; 0 for rows that were not fitted.

    ``fit`` is the fit of this model. The weights include the events' own.
    """
    if getattr(fit, "kind", None) != "fit":
        raise InputError(f"fit must be the result of templfit.fit, not {shown(fit)}")
    term = model.for_data(model.observed).terms.events
    fitted = {own.name: (own, events) for own, events in term.fitted(model.observed)} if term else {}
    if channel is None and len(fitted) != 1:
        raise InputError(f"sWeights need one unbinned channel that is fitted; this model has {sorted(fitted)}")
    own, events = fitted[choose("channel", channel or min(fitted), fitted)]
    if not isinstance(own.pdf, Sum) or not own.pdf.extended:
        raise InputError(f"channel {own.name!r}: sWeights need a sum with yields")
    if blinded := [*fit.blinded, *(model.parameters.labels[k] for k in np.flatnonzero(model.blinded.parameters))]:
        raise InputError(f"{blinded[0]} is blinded, and sWeights would reveal it")
    scope, weights = own.compiled.scope(model.parameters.vector(fit.values)), events.every_weight()
    with np.errstate(all="ignore"):
        at, parts = scope.at(events.columns), own.pdf.parts(scope)
        densities = np.array([pdf.evaluate(at, own.over, {}) + 0 * weights for pdf, _ in parts])
        relative = densities / (np.array([share for _, share in parts]) * own.pdf.total(scope) @ densities)
    information = (relative * weights) @ relative.T
    if not np.linalg.cond(information / np.sqrt(np.outer(*[information.diagonal()] * 2))) < 1e10:
        raise FitError(f"channel {own.name!r}: the pdfs are too much alike for sWeights")
    # Within fit ranges, each pdf is normalised to these.
    inside = [
        pdf.evaluate_ranges(scope, own.over, own.ranges, scope.whole(own.over - own.ranges.keys()))
        if own.ranges
        else 1.0
        for pdf, _ in parts
    ]
    result = np.zeros((len(parts), len(events if events.kept is None else events.kept)))
    result[:, slice(None) if events.kept is None else events.kept] = (
        np.linalg.solve(information, relative) * weights * np.array(inside)[:, None]
    )
    return dict(zip(distinct([pdf.name or pdf.kind for pdf, _ in parts]), result, strict=True))
