"""A fit in the form in which pyhf's optimisers return it."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyhf
from scipy.optimize import OptimizeResult

from templfit.base.arrays import Array
from templfit.base.threads import one_thread
from templfit.infer.best_fit import best_fit_at
from templfit.infer.covariance import Covariance
from templfit.infer.saved_covariance import without_unknown
from templfit.optimize.minuit import FORBIDDEN
from templfit.workspace.pyhf_fits import Fitted
from templfit.workspace.pyhf_likelihood import PyhfLikelihood

if TYPE_CHECKING:
    from iminuit import Minuit


class Wanted(NamedTuple):
    """pyhf's ``return_`` flags."""

    value: bool
    result: bool
    uncertainties: bool
    correlations: bool


class PyhfResult(OptimizeResult):
    """Its ``minuit`` is made when a script asks for it, as for MINOS."""

    def __init__(self, make_minuit: "Callable[[], Minuit]", **fields: object) -> None:
        super().__init__()
        self.update(fields)
        vars(self)["_make_minuit"] = cache(make_minuit)  # Any other attribute would become a key.

    @property
    def minuit(self) -> "Minuit":
        return vars(self)["_make_minuit"]()

    def __reduce__(self) -> tuple[type[OptimizeResult], tuple[dict[str, object]]]:
        """A copy has the numbers alone."""
        return OptimizeResult, (dict(self),)


def returned(fitted: Fitted, likelihood: PyhfLikelihood, wanted: Wanted, errordef: float) -> object:
    """The parameters, alone or at the head of a tuple."""
    tensor = pyhf.get_backend()[0].astensor
    values = fitted.x[likelihood.order]
    twice_nll = tensor(fitted.twice_nll)
    if not (wanted.uncertainties or wanted.correlations or wanted.result):
        return (tensor(values), twice_nll) if wanted.value else tensor(values)

    uncertainties = Uncertainties(fitted, likelihood, errordef)
    parameters = tensor(np.column_stack([values, uncertainties.errors]) if wanted.uncertainties else values)
    parts = [parameters]
    if wanted.correlations:
        parts.append(tensor(uncertainties.correlation()))
    if wanted.value:
        parts.append(twice_nll)
    if wanted.result:
        result = PyhfResult(
            uncertainties.minuit,
            x=parameters,
            fun=twice_nll,
            unc=tensor(uncertainties.errors),
            corr=tensor(uncertainties.correlation()),
            hess_inv=uncertainties.inverse_hessian(),
            success=True,
            status=0,
            message="The fit converged.",
            nit=int(fitted.found.iterations[0]),
        )
        parts.append(result)
    return tuple(parts) if len(parts) > 1 else parameters


class Uncertainties:
    """In pyhf's order. As in ``templfit.fit``, they are 0 for what is fixed, and NaN at a bound or if undetermined."""

    @one_thread
    def __init__(self, fitted: Fitted, likelihood: PyhfLikelihood, errordef: float) -> None:
        self._fitted = fitted
        self._likelihood = likelihood
        self._errordef = errordef
        self._best = best_fit_at(fitted.problem, fitted.batch, fitted.found)
        self.errors = self._best.errors[likelihood.order] * np.sqrt(errordef)

    @cached_property
    def _covariance(self) -> Array:
        return without_unknown(self._whole(self._best.covariance), self.errors, self.errors)

    @one_thread
    def _whole(self, covariance: Covariance) -> Array:
        return self._errordef * covariance.block(self._likelihood.order, self._likelihood.order)

    def correlation(self) -> Array:
        scales = np.where(self.errors == 0, np.inf, self.errors)
        correlation: Array = self._covariance / np.outer(scales, scales)
        return correlation

    @one_thread
    def inverse_hessian(self) -> Array:
        """It does not hold what is at a bound, since scripts take the POI's scale from it wherever the fit ends."""
        best = self._best
        if best.at_bound.any():
            released = Covariance(best.batch, best.x, self._fitted.problem.fixed, best.covariance.softness)
            if released.definite and not released.degenerate.any():
                return self._whole(released)
        return self._covariance

    def minuit(self) -> "Minuit":
        """One that has converged on the same likelihood, from our minimum and with our gradient."""
        from iminuit import Minuit

        fitted = self._fitted
        likelihood = self._likelihood

        def twice_nll(values: Array) -> float:
            with np.errstate(all="ignore"):
                value = fitted.batch.evaluate(likelihood.ours(values)[None]).value[0]
            return float(min(2 * (value + fitted.constant), FORBIDDEN))

        def gradient(values: Array) -> Array:
            with np.errstate(all="ignore"):
                slopes = fitted.batch.evaluate(likelihood.ours(values)[None]).gradient()[0]
            finite: Array = np.nan_to_num(slopes[likelihood.order])
            return 2 * finite

        minuit = Minuit(twice_nll, fitted.x[likelihood.order], grad=gradient, name=likelihood.labels)
        minuit.errordef = self._errordef
        minuit.limits = fitted.request.bounds
        minuit.fixed = fitted.problem.fixed[likelihood.order]
        minuit.errors = np.where(self.errors > 0, self.errors, minuit.errors)
        minuit.migrad()
        return minuit
