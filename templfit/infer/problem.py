"""A likelihood with its data, start and bounds: what every verb fits."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count
from templfit.base.errors import FitError, FitWarning, InputError, TemplfitWarning, announce, choose, listing, suggest
from templfit.base.lists import as_list
from templfit.infer.choices import start_by_name, with_choices
from templfit.infer.failures import explain_failure
from templfit.infer.options import FitOptions, Fixed
from templfit.infer.result import Record
from templfit.infer.settings import Settings, Values, figure_settings
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.search import OPTIMIZERS, minimise

_Held = dict[str, float | Sequence[float] | None]  # None holds a parameter at its start

CONSTRAINED = "constrained"
BEST_FIT_TOLERANCE = 1e-8  # in -ln L; tighter than for other fits, since values and errors are read off
_MOST_RESTARTS = 10**6
_ALL = slice(None)
_TOUCHING = 1e-20  # The infinite slope of a root keeps a fit about this far off a bound.
_BARRIER_REACH = 100  # times its softness: how far a barrier keeps a fit off a bound
_NO_POSITIONS = np.zeros(0, int)
_NOTABLE_GAP = 2.0  # in -ln L; a second minimum further up changes no interval


class NullFit(NamedTuple):
    """The fit with the POI at 0, made for a model that differs only in the yields of its signal."""

    found: Minima
    is_exact: bool  # Otherwise those yields enter the constraints, and it is only a good start.


class Problem:
    """Verbs get theirs from ``blinding.pose``, which gives a subclass if the model has something to withhold.

    ``start``, ``low``, ``high``, ``fixed`` and ``shown`` have an entry for each parameter.
    """

    generator: "Problem | None" = None  # of another model, which draws the toys that this one fits
    null_fit: NullFit | None = None

    def __init__(self, model: Model, options: FitOptions) -> None:
        if options.start is not None or options.bounds:
            model = model.with_parameters(with_choices(model.parameters, options.start, options.bounds))
        self.options = options
        self.parameters = model.parameters
        self.data = model.data(options.data)
        self.model = model.for_data(self.data)
        self.optimizer = choose("optimizer", options.optimizer, OPTIMIZERS)
        self.restarts = check_count("restarts", options.restarts, 0, _MOST_RESTARTS)
        self.tolerance = Batch.tolerance
        self.pois = model.pois if options.poi is None else (options.poi,)
        self.notes: dict[tuple[type[TemplfitWarning], str], list[str]] = {}
        held = _by_name(options.fixed)
        self.settings = self._settings(options, held)

        self.start = self.parameters.inits.copy()
        self.fixed = self.parameters.held.copy()
        self.low = self.parameters.fit_low.copy()
        self.high = self.parameters.fit_high.copy()
        self.held_by_caller = _NO_POSITIONS
        if held:
            self._hold(self._with_constrained(held))

        if options.poi is not None:
            self.parameters.position(options.poi)  # refuses an unknown name
        self.check_choices(self.start)

    def check_choices(self, x: Array) -> None:
        for position, penalties in self.parameters.discrete.items():
            if x[position] not in range(len(penalties)):
                raise InputError(f"{self.parameters.labels[position]!r} takes the values 0 to {len(penalties) - 1}")

    def _hold(self, held: _Held) -> None:
        self.start = self.parameters.vector({name: value for name, value in held.items() if value is not None})
        self.held_by_caller = self.parameters.positions(held)
        self.fixed[self.held_by_caller] = True
        self.low = np.where(self.fixed, self.start, self.low)
        self.high = np.where(self.fixed, self.start, self.high)

    def _settings(self, options: FitOptions, held: _Held) -> Settings:
        settings = Settings(
            data=self.data.label,
            poi=options.poi,
            fixed=dict(held),
            optimizer=self.optimizer,
            restarts=self.restarts,
        )
        if options.start is not None:
            settings["start"] = start_by_name(options.start)
        if options.bounds:
            settings["bounds"] = dict(options.bounds)
        if "mask" in self.model.choices:
            settings["mask"] = self.model.choices["mask"]
        if "blind" in self.model.choices:
            settings["blind"] = self.model.choices["blind"]
        return settings

    def _with_constrained(self, held: _Held) -> _Held:
        """Spells out "constrained": every parameter that has a prior, but for the POIs."""
        names = self.parameters
        if CONSTRAINED not in held or CONSTRAINED in names.sizes or CONSTRAINED in names.groups:
            return held
        if held.pop(CONSTRAINED) is not None:
            raise InputError(f"{CONSTRAINED!r} takes no value in fixed; give the values with start")
        constrained = self.model.constraints.has_prior.copy()
        constrained[self.poi_positions] = False
        return dict.fromkeys(self.labels(constrained)) | held

    # Parameters and data.

    @cached_property
    def shown(self) -> Array:
        """For each parameter, whether messages and results may give its value."""
        return np.ones(self.parameters.size, bool)

    @property
    def poi(self) -> int:
        """The position of the one parameter of interest."""
        source = self.model.source
        if len(self.pois) != 1:
            found = f"the POIs {listing(self.pois)}" if self.pois else "no POI"
            raise InputError(f"{source}: the measurement has {found}; choose one with poi= or --poi")
        name = self.pois[0]
        if name in self.model.named_formulas:
            raise InputError(f"{source}: the POI {name!r} is a named formula; choose a parameter with poi= or --poi")
        if self.parameters.find(name) is None:
            hint = suggest(name, self.parameters.sizes)
            advice = "add the signal with a patch, or with add_signal"
            raise InputError(f"{source}: no modifier uses the POI {name!r}; {advice}{hint}")
        position = self.parameters.position(name)
        if self.fixed[position]:
            raise InputError(f"{source}: the POI {name!r} is fixed")
        return position

    @property
    def poi_positions(self) -> Array:
        """Those of all the POIs that the model uses."""
        return self.parameters.positions(self.parameters.present(self.pois))

    @property
    def unconstrained(self) -> Array:
        """For each parameter, whether it has no constraint."""
        unconstrained: Array = self.model.constraints.widths == np.inf
        return unconstrained

    def labels(self, chosen: Array) -> tuple[str, ...]:
        """Those of the parameters that a mask chooses."""
        return tuple(self.parameters.labels[k] for k in np.flatnonzero(chosen))

    def mask_of(self, names: Iterable[str]) -> Array:
        """For each parameter, whether one of these names, groups or patterns chooses it."""
        chosen = np.zeros(self.parameters.size, bool)
        chosen[self.parameters.positions(names)] = True
        return chosen

    def point(self, values: Values | None) -> Array:
        """The start, with the named values put in."""
        x = np.where(self.mask_of(values or ()), self.parameters.vector(values), self.start)
        self.check_choices(x)
        return x

    def release(self, position: int) -> bool:
        """Lift a parameter's bounds, and forget the notes of fits within them. Returns whether it had any."""
        was_bounded = bool(np.isfinite([self.low[position], self.high[position]]).any())
        self.low[position] = -np.inf
        self.high[position] = np.inf
        self.notes.clear()
        return was_bounded

    def holding(self, positions: int | Array, values: float | Array) -> Self:
        """The same problem with more parameters fixed. The two share their notes."""
        chosen = np.zeros(self.parameters.size, bool)
        chosen[positions] = True
        other = copy.copy(self)
        other.start = self.start.copy()
        other.start[positions] = values
        other.low = np.where(chosen, other.start, self.low)
        other.high = np.where(chosen, other.start, self.high)
        other.fixed = self.fixed | chosen
        return other

    @property
    def masked(self) -> Array:
        """For each bin, whether it is left out of the fit."""
        return self.model.mask.bins

    @property
    def weighted(self) -> bool:
        return self.data.events is not None and any(events.is_weighted for events in self.data.event_sets)

    def refuse_if_weighted(self, what: str) -> None:
        if self.weighted:
            raise InputError(f"{self.model.source}: {what} would be wrong for weighted events; fit a histogram of them")

    # Fitting.

    @property
    def fits_in_engine(self) -> bool:
        """Whether fits spend their time in compiled code, and so gain from threads."""
        terms = self.model.terms
        has_pdfs = terms.binned is not None and bool(terms.binned.pdf_samples)
        return self.optimizer == "newton" and not (terms.in_python or terms.edge_finders or has_pdfs)

    def batch(self, count: int, data: Data | None = None) -> Batch:
        """``count`` fits to be done side by side. Each has bounds of its own, which may be changed."""
        low = self.low[None].repeat(count, 0)
        high = self.high[None].repeat(count, 0)
        return Batch(self.model, self.data if data is None else data, low, high, self.tolerance)

    def attempt(
        self,
        batch: Batch,
        start: Array | None = None,
        *,
        warm: bool = False,
        screen: bool = True,
        hideouts: bool = True,
    ) -> Minima:
        """Minimise; rows may have failed.

        A ``warm`` start is near the minimum. Without ``screen``, no other minima are looked for. Without
        ``hideouts``, those in which a held signal has quite another shape are not.
        """
        starts = np.empty(batch.low.shape)
        starts[:] = self.start if start is None else start
        return minimise(
            batch, starts, optimizer=self.optimizer, restarts=self.restarts, warm=warm, screen=screen, hideouts=hideouts
        )

    def minimise(
        self,
        batch: Batch,
        start: Array | None = None,
        *,
        warm: bool = False,
        screen: bool = True,
        may_be_impossible: Sequence[bool] | bool = False,
    ) -> Minima:
        """Minimise, or raise. ``may_be_impossible`` marks rows in which an infinite value is an answer."""
        found = self.attempt(batch, start, warm=warm, screen=screen)
        if all(found.converged.tolist()) and all(map(math.isfinite, found.value.tolist())):
            return found
        answered = found.converged & ((found.value < np.inf) | np.array(may_be_impossible))
        if answered.all():
            return found
        row = int(answered.argmin())
        held_in_row = (batch.low[row] == batch.high[row]) & ~self.fixed
        cause = explain_failure(batch[[row]], found.x[row], self.parameters.labels, held_in_row, self.shown)
        raise FitError(f"{self.model.source}: {cause}")

    def at_bound(self, batch: Batch, found: Minima, positions: list[int] | slice = _ALL) -> Array:
        """[fits, positions]: whether a parameter that is free to move ends at one of its bounds."""
        x = found.x[:, positions]
        low = batch.low[:, positions]
        high = batch.high[:, positions]
        reach = np.maximum(_BARRIER_REACH * found.softness[:, None], _TOUCHING) * np.minimum(high - low, 1)
        touching: Array = (x <= low + reach) | (x >= high - reach) | found.capped[:, positions]
        is_discrete = np.zeros(len(self.low), bool)
        is_discrete[list(self.parameters.discrete)] = True
        return touching & (low < high) & ~is_discrete[positions]

    # Warnings, and the record of the result.

    def note(self, message: str, names: Iterable[str] = (), *, category: type[TemplfitWarning] = FitWarning) -> None:
        """Keep a warning. Names for the same message are gathered and put in place of {}."""
        self.notes.setdefault((category, message), []).extend(names)

    def review(self, batch: Batch, found: Minima, *, ignore_bound: int | None = None) -> list[str]:
        """Note what a user should know about these minima. Returns the bins whose yield is held at zero."""
        is_softened = any(found.softness.tolist())
        walls = self.walls(batch, found) if is_softened else []
        if walls:
            self.note("the predicted yield is held at zero in {}", walls)
        if is_softened or self._comes_near_bounds(batch, found, ignore_bound):
            self._note_bounds(batch, found, ignore_bound)
        if min(found.other_gap.tolist(), default=math.inf) < _NOTABLE_GAP:
            self._note_rivals(found)
        return walls

    def _comes_near_bounds(self, batch: Batch, found: Minima, ignore_bound: int | None) -> bool:
        """Whether ``_note_bounds`` could find anything in fits without softness. It takes a fraction of the time."""
        near = np.minimum(found.x - batch.low, batch.high - found.x) <= 2 * _TOUCHING  # with room for rounding
        near |= found.capped
        if ignore_bound is not None:
            near[:, ignore_bound] = False
        near |= self._outside_defaults(found)
        near &= batch.low < batch.high
        return bool(np.count_nonzero(near))

    def _outside_defaults(self, found: Minima) -> Array:
        outside: Array = (found.x > self.parameters.default_high) | (found.x < self.parameters.default_low)
        return outside

    def _finds_no_signal(self, batch: Batch, found: Minima) -> Array:
        """[fits, parameters]: where being at a bound means a POI at a lower bound of 0, which is a normal result."""
        is_poi = np.zeros(self.parameters.size, bool)
        is_poi[self.parameters.positions(self.parameters.present([*self.model.pois, *self.pois]))] = True
        at_lower_end = (found.x < batch.high / 2) & ~found.capped
        no_signal: Array = is_poi & (batch.low == 0) & at_lower_end
        return no_signal

    def _note_bounds(self, batch: Batch, found: Minima, ignore_bound: int | None) -> None:
        cut_off = self.at_bound(batch, found) & ~self._finds_no_signal(batch, found)
        at_bound = np.asarray(cut_off.any(axis=0))
        if ignore_bound is not None:
            at_bound[ignore_bound] = False
        if at_bound.any():
            self.note("at a bound: {}", self.labels(at_bound))
        widened = (self._outside_defaults(found) & (batch.low < batch.high)).any(axis=0) & self.shown
        if widened.any():
            self.note("the default range was widened for {}", self.labels(widened))

    def _note_rivals(self, found: Minima) -> None:
        rivals = [k for k in found.other_parameter[found.other_gap < _NOTABLE_GAP] if self.shown[k]]
        if rivals:
            message = "the likelihood has another minimum along {}; the lowest one found is used"
            self.note(message, [self.parameters.labels[k] for k in rivals])

    def announce_notes(self) -> list[str]:
        """Issue them as warnings, and return their texts."""
        texts = []
        for (category, message), names in self.notes.items():
            text = message.replace("{}", listing(list(dict.fromkeys(names))))
            announce([text], category)
            texts.append(text)
        return texts

    def record(self, settings: Settings | None = None) -> Record:
        """The fields that every result has, with the verb's own ``settings``. The notes are issued as warnings."""
        warnings = [*self.model.warnings, *self.announce_notes()]
        recorded: Settings = {**(settings or {}), **self.settings, **figure_settings(self.model.outline)}
        return Record(settings=recorded, origin=self.model.digest, warnings=tuple(warnings))

    # What a result may show. Here that is everything; ``blinding.py`` overrides these.

    def check_may_show(self, what: str, positions: Array | None = None) -> None:
        """Called before ``what``, which tells the values of all parameters, or of those at ``positions``."""

    def for_errors(self) -> "Problem":
        """The problem to take errors, intervals and impacts from."""
        return self

    def for_test(self, *, with_signal: bool = False, is_hybrid: bool = False) -> "Problem":
        """The problem to test a hypothesis on. ``with_signal`` says that a discovery is what is expected of it."""
        return self

    def with_copies(self, model: Model, options: FitOptions, original: int) -> "Problem":
        """That of a model which has copies of the parameter ``original`` in its place. The two share their notes."""
        other = Problem(model, options)
        other.notes = self.notes
        return other

    def fitted_at(self, positions: Array, values: Array) -> Array:
        """The fit with these parameters held, from which to make Asimov data."""
        problem = self.holding(positions, values)
        x: Array = problem.minimise(problem.batch(1)).x[0]
        return x

    def shown_values(self, best: Array) -> Array:
        """The values to report for the best fit of ``for_errors``."""
        return best

    def shown_point(self, best: Array) -> Array:
        """The parameters to report predictions at, for this best fit."""
        return best

    def zero_point(self, name: str, positions: Array, best: float) -> float:
        """What the values of the quantity ``name``, which depends on ``positions``, are reported relative to."""
        return 0.0

    def twice_nll(self, value: float) -> float:
        """-2 ln L with all constants, from the value of a fit."""
        return float(2 * (value + self.model.constant(self.data)[0]))

    def walls(self, batch: Batch, found: Minima) -> list[str]:
        """The bins whose yield these fits hold at zero."""
        walls = []
        for row in np.flatnonzero((found.softness > 0) & (found.value < np.inf)).tolist():
            with np.errstate(all="ignore"):
                walls += batch[[row]].evaluate(found.x[[row]]).walls()
        return walls

    def withheld_channels(self) -> set[str]:
        """Those whose data may not be compared with their prediction."""
        return set()

    def shown_counts(self) -> Array:
        """The data of each bin, with NaN for those that are withheld."""
        return np.array(self.data.counts[0], float)


def _by_name(fixed: Fixed) -> _Held:
    if fixed is None:
        return {}
    if isinstance(fixed, Mapping):
        return dict(fixed)
    return dict.fromkeys(as_list(fixed or ()))


def require_bins_alone(model: Model, what: str) -> None:
    if names := [name for name in model.event_channels if name not in model.mask.events]:
        raise InputError(f"{model.source}: {what} needs bins, and {listing(names)} is unbinned; bin it or mask it")
