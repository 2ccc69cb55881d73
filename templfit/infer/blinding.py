"""All of blinding: what is withheld, and what stands in for it. The model only says what is blinded.

Every error of a fit depends on the fitted values, so it is not enough to hide a blinded parameter's own value. The
real data therefore only give the values of the other parameters, and all else comes from Asimov data made with those.
Tests with blinded channels also run on Asimov data, and keep only what is expected.

A verb gets its problem from ``pose``, and asks that for whatever it shows. Its result passes ``without_observed``.
"""

import copy
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import BlindingWarning, InputError, listing
from templfit.infer.covariance import Covariance
from templfit.infer.options import FitOptions
from templfit.infer.problem import BEST_FIT_TOLERANCE, Problem
from templfit.infer.result import EXPECTED_ONLY, Result
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.events import UnbinnedChannel
from templfit.optimize.batch import Batch, Minima

SomeResult = TypeVar("SomeResult", bound=Result)

_NO_EFFECT = 1e-12  # a ratio of curvatures that is only rounding
# The fields in which the results of tests hold what was observed, and what each becomes.
_NOT_OBSERVED = {
    **dict.fromkeys(("observed", "cls", "clsb", "clb", "q", "z", "p0", "poi_hat"), np.nan),
    **dict.fromkeys(("observed_error", "cls_error", "clsb_error", "clb_error"), np.nan),
    "cls_is_bound": False,
    "observed_is_bound": False,
    "excluded": (),
}
_CURVES = ("curves", "curve_errors")  # Their first column is the observed one.


def pose(model: Model, options: FitOptions) -> Problem:
    """The problem that a verb works on. Simulated data need no blinding."""
    if isinstance(options.data, Data) and options.data.simulated:
        return Problem(model, options)
    if np.count_nonzero(model.blinded.parameters):
        problem = _BlindedParameters(model, options)
        problem.blind(model.blinded.parameters)
        problem.check_may_show("a fit that holds it", problem.held_by_caller)
        return problem
    if model.blinded.data:
        return _BlindedChannels(model, options)
    return Problem(model, options)


def without_observed(result: SomeResult) -> SomeResult:
    """The result of a test on Asimov data in place of blinded ones, without what only real data could give."""
    if not result.expected_only:
        return result
    present = vars(result)
    changes: dict[str, Any] = {name: blank for name, blank in _NOT_OBSERVED.items() if name in present}
    if "z_expected" in present:
        changes["z_expected"] = present["z"]
        changes["p0_expected"] = present["p0"]
    for name in _CURVES:
        if len(present.get(name, ())):
            curves = np.array(present[name], float)
            curves[:, 0] = np.nan
            changes[name] = curves if isinstance(present[name], np.ndarray) else curves.tolist()
    return replace(result, **changes)


class _BlindedChannels(Problem):
    """Real data, of which channels or bins may be blinded. The model has left those out of the fit."""

    def __init__(self, model: Model, options: FitOptions) -> None:
        super().__init__(model, options)
        self._whole_model = model

    def for_test(self, *, with_signal: bool = False, is_hybrid: bool = False) -> Problem:
        """Asimov data of all channels, from the background fit to the others.

        Their signal is that of the POI's initial value, or of 1 if that is 0.
        """
        if not self.model.blinded.data:
            return self
        self.refuse_if_weighted("an expected result with blinded channels")
        x = self._fit_for_asimov(np.array([self.poi]), np.zeros(1))
        if with_signal:
            x[self.poi] = self.start[self.poi] or 1.0
        data = replace(_asimov_data(self, x), label=EXPECTED_ONLY)
        if is_hybrid:
            data = replace(data, auxiliary=self.data.auxiliary)  # Its priors are those from before any fit.
        return Problem(self._whole_model, replace(self.options, data=data))

    def _fit_for_asimov(self, positions: Array, values: Array) -> Array:
        return self.fitted_at(positions, values)

    def shown_counts(self) -> Array:
        channels = self.model.channels
        withheld = self.model.blinded.data.bins.copy()
        for name in self.withheld_channels() & channels.keys():
            withheld[channels[name]] = True
        return np.where(withheld, np.nan, self.data.counts[0])


class _BlindedParameters(_BlindedChannels):
    """Real data, with parameters whose fitted values nothing may give away."""

    def blind(self, blinded: Array) -> None:
        self.shown = ~blinded
        for position in np.flatnonzero(blinded & ~self.fixed).tolist():
            self.release(position)  # Touching a bound would give the value away.

    @property
    def blinded(self) -> Array:
        return ~self.shown

    def check_may_show(self, what: str, positions: Array | None = None) -> None:
        if positions is None or self.blinded[positions].any():
            names = listing(self.labels(self.blinded))
            raise InputError(f"{self.model.source}: {names} is blinded, and {what} would reveal it; use Asimov data")

    def for_errors(self) -> Problem:
        """The stand-in. Its start is the real fit with the blinded parameters at their initial values.

        Its data are the Asimov data of that start.
        """
        stand_in = copy.copy(self)
        stand_in.start, secret = _public_point(self)
        stand_in.shown = ~secret
        stand_in.data = _asimov_data(self, stand_in.start)
        for real, expected in zip(self.data.event_sets, stand_in.data.event_sets, strict=True):
            if real.is_weighted and real.weights is not None and len(real):
                expected.is_weighted = True
                expected.typical_weight = float(real.weights @ real.weights / real.weights.sum())
        if telling := self.labels(secret & self.shown):
            self.note("{} would give a blinded value away, and is blinded too", telling, category=BlindingWarning)
        message = "errors, intervals and impacts are those expected with the blinded {} at the initial value"
        self.note(message, self.labels(self.blinded), category=BlindingWarning)
        return stand_in

    def with_copies(self, model: Model, options: FitOptions, original: int) -> Problem:
        was_blinded = dict(zip(self.parameters.labels, self.blinded, strict=True))
        blinded = np.array([was_blinded.get(label, self.blinded[original]) for label in model.parameters.labels])
        other = _BlindedParameters(model, options)
        other.notes = self.notes
        other.blind(blinded)
        return other

    def fitted_at(self, positions: Array, values: Array) -> Array:
        left_free = np.setdiff1d(np.flatnonzero(self.blinded), positions)
        self.check_may_show("post-fit Asimov data that leave it free", left_free)
        return self._fit_for_asimov(positions, values)

    def _fit_for_asimov(self, positions: Array, values: Array) -> Array:
        """A blinded parameter gets its value only after the fit. Were it held, the others would make up for it."""
        problem = self
        for position, value in zip(positions, values, strict=True):
            if self.shown[position]:
                problem = problem.holding(position, value)
        x = _public_point(problem)[0]
        x[positions] = values
        return x

    def shown_values(self, best: Array) -> Array:
        return np.where(self.shown, self.start, np.nan)

    def shown_point(self, best: Array) -> Array:
        return _public_point(self)[0]

    def zero_point(self, name: str, positions: Array, best: float) -> float:
        if self.shown[positions].all():
            return 0.0
        self.note("blinded, and so given relative to the best fit: {}", [name], category=BlindingWarning)
        return best

    def twice_nll(self, value: float) -> float:
        return np.nan  # Its constant holds the counts.

    def walls(self, batch: Batch, found: Minima) -> list[str]:
        return []  # A yield of zero is an equation that can be solved for a blinded parameter.

    def withheld_channels(self) -> set[str]:
        """Those in which a blinded parameter acts."""
        declared = self.model.outline
        blinded = _blinded_names(self)
        return {channel.name for channel in declared.all_channels if blinded & _parameters_of(channel, declared)}


def _parameters_of(channel: Channel | UnbinnedChannel, declared: DeclaredModel) -> set[str]:
    """The scalars and the per-bin sets that a channel depends on, directly or through named formulas."""
    names = [name for use in channel.pdf_uses() for name in use.parameters]
    if isinstance(channel, Channel):
        for sample in channel.samples:
            names += [name for modifier in sample.modifiers for name in modifier.parameter_names()]
    labels, _ = declared.declared.behind(names)
    return {*labels, *(label.rpartition("[")[0] for label in labels)}


def _public_point(problem: _BlindedParameters) -> tuple[Array, Array]:
    """The best fit with all that tells of a blinded value taken out, and which parameters those are."""
    batch = replace(problem.batch(1), tolerance=BEST_FIT_TOLERANCE)
    found = problem.minimise(batch)
    problem.review(batch, found)
    best = found.x[0]
    held = problem.fixed | problem.at_bound(batch, found)[0]
    degenerate = Covariance(batch, best, held, found.softness[0]).degenerate
    secret = problem.blinded.copy()
    if degenerate[secret].any():
        secret |= degenerate  # If the data determine only a product, a fit shares it out among the factors.
    secret |= _acting_through_blinded(problem, best)
    x = np.where(secret, problem.start, best)
    for channel, companions in _companion_yields(problem).items():
        companions &= ~secret
        if companions.any():
            x = _filled_up(problem, x, channel, companions)
            secret |= companions
    return x, secret


def _acting_through_blinded(problem: _BlindedParameters, best: Array) -> Array:
    """The constrained parameters that lose their effect when the blinded ones are 0. Their pulls grow with those."""
    model = problem.model
    points = np.stack([best, np.where(problem.blinded, 0.0, best)])
    with np.errstate(all="ignore"):
        total = model.evaluate(points, problem.data).derivatives(False)[1].diagonal
        prior = model.without_data().evaluate(points, problem.data).derivatives(False)[1].diagonal
        with_signal, without_signal = np.abs(total - prior)
    vanishing = (without_signal < _NO_EFFECT * with_signal) & (with_signal > _NO_EFFECT * prior[0])
    acting: Array = vanishing & ~problem.unconstrained & ~problem.fixed
    return acting


def _blinded_names(problem: _BlindedParameters) -> set[str]:
    """The scalars and the per-bin sets with a blinded component."""
    names = problem.parameters
    blinded = problem.blinded
    return {name for name in names.sizes if blinded[names.positions([name])].any()}


def _companion_yields(problem: _BlindedParameters) -> dict[int, Array]:
    """By unbinned channel, the free yields beside a blinded one. With it they add up to the known number of events."""
    model = problem.model
    declared = model.outline.declared
    blinded = _blinded_names(problem)
    free = ~problem.fixed & problem.unconstrained
    companions = {}
    for number, channel in enumerate(model.outline.unbinned_channels):
        amounts = channel.pdf.terms_of("yields")
        by_yield = [set(declared.behind(amount.formula.names)[0]) for amount in amounts]
        secret = {name for names in by_yield if names & blinded for name in names}
        if secret and channel.name not in model.mask.events:
            others = {name for names in by_yield for name in names} - secret
            companions[number] = free & problem.mask_of(problem.parameters.present(others))
    return companions


def _filled_up(problem: Problem, x: Array, channel: int, companions: Array) -> Array:
    """Scales the initial values of these yields, so that the channel expects as many events as it has."""

    def scaled(factor: float) -> Array:
        return np.where(companions, factor * problem.start, x)

    def events(data: Data) -> float:
        given = data.event_sets[channel]
        return len(given) if given.weights is None else float(given.weights.sum())

    once = events(problem.model.expected(scaled(1)[None]))
    twice = events(problem.model.expected(scaled(2)[None]))
    factor = 1 + (events(problem.data) - once) / (twice - once) if twice > once else 1.0
    return np.clip(scaled(factor if factor > 0 else 1.0), problem.low, problem.high)


def _asimov_data(problem: Problem, x: Array) -> Data:
    """Data whose best fit is ``x``."""
    data = problem.model.expected(x[None])
    auxiliary = data.auxiliary.copy()
    penalised = problem.model.constraints.penalised
    auxiliary[0, penalised] = x[penalised]
    return replace(data, counts=np.maximum(data.counts, 0), auxiliary=auxiliary)
