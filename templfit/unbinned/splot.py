"""sWeights (Pivk and Le Diberder, physics/0402083): weights that project one component out of the data."""

from collections.abc import Collection, Mapping
from typing import Annotated, Protocol

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitError, InputError, choose
from templfit.base.kinds import Satisfying
from templfit.base.lists import distinct
from templfit.likelihood.events import Events
from templfit.likelihood.model import Model
from templfit.likelihood.unbinned.channel import EventChannel
from templfit.model.pdfs.composite import Sum

_WORST_CONDITION = 1e10  # of the yields' correlation matrix; beyond it the weights have under six digits


class _Fit(Protocol):
    @property
    def values(self) -> Mapping[str, float]: ...
    @property
    def blinded(self) -> Collection[str]: ...


_IS_FIT = Satisfying(lambda value: getattr(value, "kind", None) == "fit", "the result of templfit.fit")


def sweights(model: Model, fit: Annotated[_Fit, _IS_FIT], channel: str | None = None) -> dict[str, Array]:
    """For each pdf of a sum with free yields, a weight for each row of the data; 0 for rows that were not fitted.

    ``fit`` is the fit of this model. The weights include the events' own.

    >>> import templfit
    >>> from templfit import unbinned as u
    >>> x = u.Observable("x", 0, 10)
    >>> yields = [u.Parameter("peak", 200, 0), u.Parameter("rest", 500, 0)]
    >>> pdf = u.Sum([u.Gaussian(x, 5, 0.5, name="signal"), u.Uniform(x)], yields)
    >>> model = pdf.model(pdf.sample(seed=1))
    >>> fit = templfit.fit(model)
    >>> round(float(sweights(model, fit)["signal"].sum()) / fit.values["peak"], 3)
    1.0
    """
    chosen, events = _fitted_channel(model, channel)
    if not isinstance(chosen.pdf, Sum) or not chosen.pdf.extended:
        raise InputError(f"channel {chosen.name!r}: sWeights need a sum with yields")
    if blinded := [*fit.blinded, *(model.parameters.labels[k] for k in np.flatnonzero(model.blinded.parameters))]:
        raise InputError(f"{blinded[0]} is blinded, and sWeights would reveal it")

    scope = chosen.compiled.scope(model.parameters.vector(fit.values))
    weights = events.every_weight()
    pdfs = chosen.pdf.pdfs
    with np.errstate(all="ignore"):
        at_events = scope.at(events.columns)
        densities = np.array([pdf.evaluate(at_events, chosen.over, {}) + 0 * weights for pdf in pdfs])
        yields = np.array([share * chosen.pdf.total(scope) for _, share in chosen.pdf.parts(scope)])
        relative = densities / (yields @ densities)
    information = (relative * weights) @ relative.T
    scales = np.sqrt(information.diagonal())
    if not np.linalg.cond(information / np.outer(scales, scales)) < _WORST_CONDITION:
        raise FitError(f"channel {chosen.name!r}: the pdfs are too much alike for sWeights")
    found = np.linalg.solve(information, relative) * weights
    if chosen.ranges:  # Each pdf is then normalised to these.
        boxes = chosen.region.boxes(scope, chosen.over)
        found *= np.array([[sum(pdf.evaluate(scope, chosen.over, box) for box in boxes)] for pdf in pdfs])

    by_row = found
    if events.kept is not None:
        by_row = np.zeros((len(pdfs), len(events.kept)))
        by_row[:, events.kept] = found
    return dict(zip(distinct([pdf.label for pdf in pdfs]), by_row, strict=True))


def _fitted_channel(model: Model, name: str | None) -> tuple[EventChannel, Events]:
    term = model.for_data(model.observed).terms.events
    fitted = {channel.name: (channel, events) for channel, events in term.fitted(model.observed)} if term else {}
    if name is None and len(fitted) != 1:
        raise InputError(f"sWeights need one unbinned channel that is fitted; this model has {sorted(fitted)}")
    return fitted[choose("channel", name or min(fitted), fitted)]
