"""The derivatives of expected figures against finite differences, on the ATLAS likelihoods and the datacards."""

import numpy as np

import templfit
from templfit.optimize.batch import Batch
from validation.common import atlas_workspace, card_workspace, close, expected, folders, holds
from validation.differences import FIGURES, difference, flat, from_other_verbs, in_double_precision, nominals_of

_STEP = 1e-5  # relative
_FIRST_EVENTS = 1e-5  # added to an empty cell
_CELLS = 3  # of each kind, that are changed alone
_TOLERANCE = 1e-5
_ONE_SIDED_TOLERANCE = 1e-3
_NOISE = 1e-7  # of the figure: what the fits leave in a difference

# By case and figure, words of the refusal.
_REFUSED = {("own-norm-types", "error"): "do not determine r"}


def derivatives(corpus):
    for folder in folders(corpus / "atlas"):
        yield from _case(folder.name, atlas_workspace(folder))
    for folder in folders(corpus / "datacards"):
        yield from _case(folder.name, card_workspace(folder, expected(folder)))


def _case(case, workspace):
    model = workspace.model()
    poi = model.pois[0]
    for figure in FIGURES:
        try:
            result = templfit.sensitivity(model, figure, poi=poi)
        except templfit.TemplfitError as error:
            yield holds(case, f"{figure}: {error}", _REFUSED.get((case, figure), "is not refused") in str(error))
            continue
        yield from _against_other_verbs(case, model, result)
        yield from _against_differences(case, in_double_precision(workspace.to_dict()), result)


def _against_other_verbs(case, model, result):
    truth = dict(result.settings["truth"])
    wanted = from_other_verbs(model, result.figure, truth, poi=result.poi)
    if result.figure != "significance":
        yield close(case, result.figure, result.value, wanted, 1e-6)
        return
    # The fits of a test stop at a tolerance in -ln L. Those of ``fit`` go further.
    yield close(case, "significance", result.value**2 / 2, wanted**2 / 2, absolute=Batch.tolerance)
    data = templfit.asimov(model, truth)
    null, best = (templfit.fit(model, data=data, fixed=fixed) for fixed in ({result.poi: 0}, None))
    yield close(case, "significance from fits", result.value**2, null.twice_nll - best.twice_nll, 1e-6)


def _against_differences(case, document, result):
    def figure_of(workspace):
        return templfit.sensitivity(workspace.model(), result.figure, poi=result.poi).value

    rng = np.random.default_rng(0)
    nominals = nominals_of(document)
    by_yield = flat(result.by_yield)
    by_log_error = flat(result.by_log_error)
    is_finite = np.isfinite(by_yield)
    by_yield = np.where(is_finite, by_yield, 0.0)
    nothing = np.zeros(len(nominals))

    def compared(what, added, log_errors, step=_STEP, one_sided=False):
        terms = by_yield * added + by_log_error * log_errors
        wanted = difference(document, figure_of, added, log_errors, step, one_sided)
        tolerance = _ONE_SIDED_TOLERANCE if one_sided else _TOLERANCE
        slack = tolerance * np.linalg.norm(terms) + _NOISE * result.value
        return close(case, f"{result.figure} by {what}", terms.sum(), wanted, absolute=slack)

    yield compared("all yields", nominals * is_finite * rng.normal(size=len(nominals)), nothing)
    yield compared("all errors", nothing, rng.normal(size=len(nominals)))
    for cell in np.argsort(-np.abs(by_yield * nominals))[:_CELLS]:
        yield compared(f"yield {cell}", nominals * np.eye(1, len(nominals), cell)[0], nothing)
    for cell in rng.permutation(np.flatnonzero((nominals == 0) & is_finite))[:_CELLS]:
        yield compared(f"empty yield {cell}", np.eye(1, len(nominals), cell)[0], nothing, _FIRST_EVENTS, True)
