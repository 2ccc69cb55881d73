"""Our engine as an optimiser of pyhf. pyhf is optional, so it is imported only when one is made."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from templfit.base.arguments import check_methods
from templfit.base.errors import InputError, listing
from templfit.base.kinds import shown

if TYPE_CHECKING:
    import pyhf

# Those of pyhf's SciPy and MINUIT optimisers. They steer a search that is not ours.
_OPTIONS_WITHOUT_EFFECT = ("maxiter", "method", "solver_options", "steps", "strategy", "tolerance", "verbose")


class PyhfOptimizer:
    """Makes pyhf run its fits on templfit's engine.

    Args:
        errordef: The rise of -2 ln L that defines an uncertainty, as in MINUIT.
        options: Those of pyhf's own optimisers, such as ``tolerance``, are accepted without effect.

    >>> import pyhf
    >>> pyhf.set_backend("numpy", templfit.PyhfOptimizer())
    >>> model = pyhf.simplemodels.uncorrelated_background([12, 11], [50, 52], [3, 7])
    >>> cls = pyhf.infer.hypotest(1.0, [51, 48, *model.config.auxdata], model)
    """

    name = "templfit"

    def __init__(self, *, errordef: float = 1.0, **options: object) -> None:
        try:
            import_module("templfit.workspace.pyhf_result")  # and with it all that a fit needs
        except ModuleNotFoundError as error:
            raise InputError(f"PyhfOptimizer needs {error.name}: pip install pyhf") from None
        _refuse_unknown(options)
        if not errordef > 0:
            raise InputError(f"errordef must be above 0, not {shown(errordef)}")
        self.errordef = errordef

    def minimize(
        self,
        objective: Callable[..., object],
        data: ArrayLike,
        pdf: "pyhf.Model",
        init_pars: ArrayLike,
        par_bounds: ArrayLike,
        fixed_vals: Sequence[tuple[int, float]] | None = None,
        return_fitted_val: bool = False,
        return_result_obj: bool = False,
        return_uncertainties: bool = False,
        return_correlations: bool = False,
        do_grad: bool | None = None,
        do_stitch: bool = False,
        **options: object,
    ) -> object:
        """As that of pyhf's optimisers. ``do_grad`` and ``do_stitch`` change nothing: derivatives are always exact."""
        import pyhf

        from templfit.workspace.pyhf_fits import fits_of, request_of
        from templfit.workspace.pyhf_result import Wanted, returned

        _refuse_unknown(options)
        if objective is not pyhf.infer.mle.twice_nll:
            name = getattr(objective, "__qualname__", None) or shown(objective)
            raise InputError(f"PyhfOptimizer minimises only pyhf.infer.mle.twice_nll, not the objective {name}")
        if not isinstance(pdf, pyhf.Model):
            raise InputError(f"PyhfOptimizer fits only a pyhf.Model, not {shown(pdf)}")
        fits = fits_of(pdf)
        fitted = fits.fit(request_of(data, pdf, init_pars, par_bounds, fixed_vals))
        wanted = Wanted(return_fitted_val, return_result_obj, return_uncertainties, return_correlations)
        answer = returned(fitted, fits.likelihood, wanted, self.errordef)
        fitted.problem.announce_notes()
        return answer


check_methods(PyhfOptimizer, ["__init__"])


def _refuse_unknown(options: Mapping[str, object]) -> None:
    import pyhf

    if unknown := [repr(name) for name in options if name not in _OPTIONS_WITHOUT_EFFECT]:
        raise pyhf.exceptions.Unsupported(f"PyhfOptimizer has no option {listing(unknown)}")
