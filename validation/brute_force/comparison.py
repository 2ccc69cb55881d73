"""Asks templfit for a drawn model's answers, and holds them against the reference."""

import time
import warnings
from dataclasses import dataclass
from math import inf, isclose, isfinite

import numpy as np

import templfit
from validation.brute_force.drawing import Case, draw
from validation.brute_force.reference import BAND, MINIMUM_TOLERANCE, Reference, solve

POSITION_TOLERANCE = 1e-3  # of a piece's width, or of a limit


@dataclass(frozen=True)
class Disagreement:
    verb: str
    quantity: str
    found: object
    wanted: object

    def __str__(self):
        return f"{self.verb}, {self.quantity}: templfit {_shown(self.found)}; brute force {_shown(self.wanted)}"


@dataclass(frozen=True)
class Comparison:
    seed: int
    kind: str
    cl: float
    reference: Reference
    disagreements: list[Disagreement]
    seconds: float  # of CPU time in templfit

    def __str__(self):
        lines = self.disagreements or ["agrees"]
        return "\n    ".join([f"seed {self.seed} ({self.kind}, CL {self.cl})", *map(str, lines)])


def compare(seed: int, reference: Reference | None = None) -> Comparison:
    case = draw(seed)
    reference = reference or solve(case.likelihood, case.cl)
    disagreements = []
    began = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", templfit.TemplfitWarning)
        model = templfit.load(case.likelihood.workspace()).model()
        for verb, check in CHECKS.items():
            try:
                disagreements += [Disagreement(verb, *details) for details in check(case, model, reference)]
            except Exception as error:  # a crash is one model's disagreement, and must not end the run
                disagreements.append(Disagreement(verb, "failure", repr(error), "has an answer"))
    return Comparison(seed, case.kind, case.cl, reference, disagreements, time.process_time() - began)


def _check_fit(case: Case, model, reference: Reference):
    likelihood = case.likelihood
    fit = templfit.fit(model)
    point = np.array([fit.values[parameter.name] for parameter in likelihood.parameters])
    recomputed = likelihood.twice_nll(point[:, None], likelihood.observed)[0]
    # A fit that holds a yield at zero may be forbidden here by a rounding error.
    if not fit.at_wall and not abs(fit.twice_nll - recomputed) <= MINIMUM_TOLERANCE:
        yield "-2 ln L at templfit's point", fit.twice_nll, recomputed
    if not abs(fit.twice_nll - reference.twice_nll) <= MINIMUM_TOLERANCE:
        quantity = "minimum (the reference is at fault)" if recomputed < reference.twice_nll else "minimum"
        yield f"{quantity} and POI", (fit.twice_nll, point[0]), (reference.twice_nll, reference.best_poi)
    elif not _covered([(point[0], point[0])], reference.near_best):
        yield "best POI", point[0], reference.best_poi


def _check_interval(case: Case, model, reference: Reference):
    name = case.likelihood.parameters[0].name
    result = templfit.interval(model, cl=case.cl)
    pieces = result.pieces[name]
    if not _between(pieces, reference.pieces):
        yield "pieces", pieces, reference.pieces[1]
    elif tuple(result.intervals[name]) != (pieces[0][0], pieces[-1][1]):
        yield "outer ends", result.intervals[name], (pieces[0][0], pieces[-1][1])


def _check_limit(case: Case, model, reference: Reference):
    top = case.likelihood.parameters[0].high
    result = templfit.upper_limit(model, cl=case.cl)
    names = ["observed", *(f"expected at {sigmas:+d} sigma" for sigmas in BAND)]
    for name, found, versions in zip(names, [result.observed, *result.expected], reference.limits, strict=True):
        lowest, exact, highest = versions
        if not min(lowest, reference.reach) * (1 - POSITION_TOLERANCE) <= found <= highest * (1 + POSITION_TOLERANCE):
            yield name, found, exact

    inside = [(low, min(high, top)) for low, high in result.excluded if low < top]
    if not _between(inside, reference.excluded):
        yield "excluded inside the range", inside, reference.excluded[1]
    if isfinite(result.observed):
        last = result.observed, top if result.observed < top else inf
        if not result.excluded or not all(map(isclose, result.excluded[-1], last)):
            yield "last excluded range", result.excluded[-1:], [last]


CHECKS = {"fit": _check_fit, "interval": _check_interval, "limit": _check_limit}


def _between(ranges, versions):
    narrowest, _, widest = versions
    return _covered(narrowest, ranges) and _covered(ranges, widest)


def _covered(inner, outer):
    """Whether each of the inner ranges lies within one of the outer ones."""

    def within(low, high, outer_low, outer_high):
        width = outer_high - outer_low
        # An excluded range may be far wider than the limit at which it starts.
        low_slack, high_slack = (POSITION_TOLERANCE * min(width, abs(end) or width) for end in (outer_low, outer_high))
        return outer_low - low_slack <= low and high <= outer_high + high_slack

    return all(any(within(*piece, *other) for other in outer) for piece in inner)


def _shown(value):
    if isinstance(value, str):
        return value
    if np.ndim(value):
        return "[" + ", ".join(map(_shown, value)) + "]"
    return f"{value:.6g}"
