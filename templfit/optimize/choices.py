"""Fits in which the choices between pdfs are held."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import PIN
from templfit.likelihood.protocol import Factorisation, Likelihood
from templfit.optimize.batch import Batch, Minima

_RIDGE = 1e-7  # of the diagonal, for directions that the data do not determine
_LEAST_RIDGE = 1e-30


def with_choices_held(batch: Batch, x: Array) -> Batch:
    """And with them the parameters that they leave without an effect."""
    envelopes = batch.likelihood.envelopes
    if envelopes is None:
        return batch
    indices = list(batch.likelihood.parameters.discrete)
    x = batch.clip(x)
    x[:, indices] = x[:, indices].round()
    is_held = envelopes.idle(x)
    is_held[:, indices] = True
    low = np.where(is_held, x, batch.low)
    high = np.where(is_held, x, batch.high)
    return Batch(batch.likelihood, batch.data, low, high, batch.tolerance)


def information(row: Batch, x: Array, softness: float, is_held: Array) -> Factorisation:
    """The Fisher matrix of the parameters that are not held."""
    with np.errstate(all="ignore"):
        _, curvature = row.evaluate(x, softness).derivatives(False)
        return curvature.factorise(np.where(is_held, PIN, _RIDGE * np.abs(curvature.diagonal) + _LEAST_RIDGE))


class _Settled:
    """A likelihood that does not sweep the parameters of the functions in its envelopes."""

    def __init__(self, base: Likelihood) -> None:
        assert base.envelopes is not None
        self._base = base
        is_private = np.any([category.is_private for category in base.envelopes.categories], axis=0)
        self.sweeps = base.sweeps.without(is_private & base.envelopes.is_optional)

    def __getattr__(self, name: str) -> object:
        return getattr(self._base, name)


def settled(batch: Batch) -> Batch:
    if batch.likelihood.envelopes is None:
        return batch
    return Batch(cast(Likelihood, _Settled(batch.likelihood)), batch.data, batch.low, batch.high, batch.tolerance)


@dataclass(frozen=True)
class Search:
    """How to minimise over the continuous parameters.

    A function's own other minima hardly move from fit to fit. So they are sought when it is first fitted, and in a fit
    that ``is_reported``.
    """

    minimise: Callable[..., Minima]
    screen: bool
    hideouts: bool
    is_reported: bool

    def is_due(self, batch: Batch, x: Array) -> bool:
        """Whether the functions that are chosen at ``x`` are to be searched."""
        envelopes = batch.likelihood.envelopes
        assert envelopes is not None
        is_free = envelopes.is_optional & ~envelopes.idle(x) & (batch.low < batch.high)
        return self.screen and (self.is_reported or bool((is_free & (x == batch.likelihood.parameters.inits)).any()))

    def fit(self, batch: Batch, x: Array, in_functions: bool = False) -> Minima:
        if self.screen and not in_functions:
            batch = settled(batch)
        return self.minimise(batch, x, screen=self.screen, hideouts=self.hideouts)
