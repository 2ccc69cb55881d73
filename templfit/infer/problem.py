"""A likelihood with its data and the options that every inference function takes."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

import numpy as np

from templfit.base.arrays import Array
from templfit.base.checks import check_count
from templfit.base.errors import FitError, FitWarning, InputError, TemplfitWarning, announce, choose, listing, suggest
from templfit.base.lists import as_list
from templfit.infer.choices import Bounds, Start, start_by_name, with_choices
from templfit.likelihood.data import Data, DataLike
from templfit.likelihood.model import Model
from templfit.optimize.batch import Batch, Minima
from templfit.optimize.search import OPTIMIZERS, minimise

CONSTRAINED = "constrained"
_TOUCHING = 1e-20
_NOTABLE_GAP = 2.0  # in -ln L; a second minimum further up changes no interval


class Options(TypedDict, total=False):
    data: DataLike
    poi: str | None
    fixed: Mapping[str, Any] | Iterable[str] | None
    start: Start
    bounds: Bounds
    optimizer: str
    restarts: int


def require_bins_alone(model: Model, what: str) -> None:
    if names := [name for name in model.event_channels if name not in model.mask.events]:
        raise InputError(f"{model.source}: {what} needs bins, and {listing(names)} is unbinned; bin it or mask it")


class Problem:
    def __init__(
        self,
        model: Model,
        *,
        data: DataLike = None,
        poi: str | None = None,
        fixed: Mapping[str, Any] | Iterable[str] | None = None,
        start: Start = None,
        bounds: Bounds = None,
        optimizer: str = "newton",
        restarts: int = 0,
    ) -> None:
        if not hasattr(model, "evaluate"):
            raise InputError(f"expected a model, not a {type(model).__name__}; use templfit.load(...).model()")
        if start is not None or bounds:
            model = model.with_parameters(with_choices(model.parameters, start, bounds))
        self.parameters, self.data = model.parameters, model.data(data)
        self.model, self.blinded = model.for_data(self.data), model.blinded.parameters & (not self.data.simulated)
        self.optimizer = choose("optimizer", optimizer, OPTIMIZERS)
        self.restarts = check_count("restarts", restarts, 0, 10**6)
        self.notes: dict[tuple[type[TemplfitWarning], str], list[str]] = {}
        self.tolerance = Batch.tolerance
        self.pois = model.pois if poi is None else (poi,)
        held = dict(fixed) if isinstance(fixed, Mapping) else dict.fromkeys(() if fixed is None else as_list(fixed))
        self.settings = {
            "data": self.data.label,
            "poi": poi,
            "fixed": dict(held),
            "optimizer": optimizer,
            "restarts": self.restarts,
            **({} if start is None else {"start": start_by_name(start)}),
            **({"bounds": dict(bounds)} if bounds else {}),
            **model.choices,
        }
        held = self._with_constrained(held)
        self.start = self.parameters.vector({name: value for name, value in held.items() if value is not None})
        self.fixed = self.parameters.fixed | (self.parameters.low == self.parameters.high)
        self.fixed[self.parameters.positions(held)] = True
        self.low, self.high = (
            np.where(self.fixed, self.start, side) for side in (self.parameters.low, self.parameters.high)
        )
        if poi is not None:
            self.parameters.position(poi)
        for position, penalties in self.parameters.discrete.items():
            if self.start[position] not in range(len(penalties)):
                raise InputError(f"{self.parameters.labels[position]!r} takes the values 0 to {len(penalties) - 1}")
        if self.blinded[self.parameters.positions(held)].any():
            self.refuse_if_blinded("a fit that holds it")
        for position in np.flatnonzero(self.blinded).tolist():
            self.blind(position)

    def _with_constrained(self, held: dict[str, Any]) -> dict[str, Any]:
        """Spells out "constrained": every parameter that has a prior, but for the POIs."""
        names = self.parameters
        if CONSTRAINED not in held or CONSTRAINED in names.sizes or CONSTRAINED in names.groups:
            return held
        if held.pop(CONSTRAINED) is not None:
            raise InputError(f"{CONSTRAINED!r} takes no value in fixed; give the values with start")
        positions = np.setdiff1d(
            np.flatnonzero(self.model.constraints.has_prior), names.positions(names.present(self.pois))
        )
        return dict.fromkeys(names.labels[k] for k in positions) | held

    @classmethod
    def from_options(cls, model: Model, options: Mapping[str, Any]) -> "Problem":
        """Passes over the options that are not those of a fit."""
        return cls(model, **{key: value for key, value in options.items() if key in Options.__annotations__})

    @property
    def poi(self) -> int:
        """The position of the one parameter of interest."""
        source = self.model.source
        if len(self.pois) != 1:
            found = f"the POIs {listing(self.pois)}" if self.pois else "no POI"
            raise InputError(f"{source}: the measurement has {found}; choose one with poi= or --poi")
        name = self.pois[0]
        if self.parameters.find(name) is None:
            hint = suggest(name, self.parameters.sizes)
            raise InputError(f"{source}: no modifier uses the POI {name!r}; add the signal with a patch{hint}")
        if self.fixed[position := self.parameters.position(name)]:
            raise InputError(f"{source}: the POI {name!r} is fixed")
        return position

    @property
    def masked(self) -> Array:
        return self.model.mask.bins

    def release(self, position: int) -> bool:
        """Lift a parameter's bounds. Returns whether it had any."""
        bounded = bool(np.isfinite([self.low[position], self.high[position]]).any())
        self.low[position], self.high[position] = -np.inf, np.inf
        self.notes.clear()
        return bounded

    def blind(self, position: int) -> None:
        self.blinded[position] = True
        if not self.fixed[position]:
            self.release(position)  # Touching a bound would give the value away.

    def holding(self, position: int, value: float) -> "Problem":
        """The same problem with one more parameter fixed. They share their notes."""
        other, chosen = copy.copy(self), np.arange(len(self.fixed)) == position
        other.start, other.low, other.high = (np.where(chosen, value, own) for own in (self.start, self.low, self.high))
        other.fixed = self.fixed | chosen
        return other

    def point(self, values: Mapping[str, Any] | None) -> Array:
        """The start, with the named values put in."""
        named = np.isin(np.arange(len(self.start)), self.parameters.positions(values or ()))
        return np.where(named, self.parameters.vector(values), self.start)

    def refuse_if_blinded(self, what: str) -> None:
        if self.blinded.any():
            names = listing([self.parameters.labels[k] for k in np.flatnonzero(self.blinded)])
            raise InputError(f"{self.model.source}: {names} is blinded, and {what} would reveal it; use Asimov data")

    @property
    def weighted(self) -> bool:
        return any(events.is_weighted for events in self.data.event_sets)

    def refuse_if_weighted(self, what: str) -> None:
        if self.weighted:
            raise InputError(f"{self.model.source}: {what} would be wrong for weighted events; fit a histogram of them")

    def batch(self, count: int, data: Data | None = None) -> Batch:
        low, high = (np.repeat(side[None], count, axis=0) for side in (self.low, self.high))
        return Batch(self.model, self.data if data is None else data, low, high, self.tolerance)

    def attempt(self, batch: Batch, start: Array | None = None, *, warm: bool = False, screen: bool = True) -> Minima:
        """Minimise; rows may have failed."""
        start = np.broadcast_to(self.start if start is None else start, batch.low.shape)
        return minimise(batch, start, optimizer=self.optimizer, restarts=self.restarts, warm=warm, screen=screen)

    def minimise(
        self,
        batch: Batch,
        start: Array | None = None,
        *,
        warm: bool = False,
        screen: bool = True,
        may_be_impossible: Any = False,
    ) -> Minima:
        """Minimise, or raise. ``may_be_impossible`` marks rows in which an infinite value is an answer."""
        found = self.attempt(batch, start, warm=warm, screen=screen)
        answered = found.converged & ((found.value < np.inf) | may_be_impossible)
        if not answered.all():
            row = answered.argmin()
            raise FitError(self._failure(batch[[row]], found[row]))
        return found

    def _failure(self, row: Batch, found: Minima) -> str:
        labels = self.parameters.labels
        held = [
            f"{labels[k]} = {row.low[0, k]:g}"
            for k in np.flatnonzero((row.low[0] == row.high[0]) & ~self.fixed & ~self.blinded)
        ]
        what = f"{self.model.source}: the fit" + (f" with {listing(held)}" if held else "")
        with np.errstate(all="ignore"):
            point = row.evaluate(found.x[None])
            if bins := point.impossible():
                return f"{what} found no parameters that predict a positive yield in {listing(bins)}"
            gradient, curvature = point.derivatives(False)
            inward = np.where(gradient > 0, found.x > row.low, found.x < row.high)
            strain = np.nan_to_num(inward * gradient**2 / (curvature.diagonal + 1e-300), nan=np.inf)[0]
        worst = [
            labels[k] + f" = {found.x[k]:.6g}" * (not self.blinded[k])
            for k in np.argsort(-strain)[:3]
            if strain[k] >= 0.01 * strain.max()
        ]
        return f"{what} did not converge; the parameters furthest from a minimum are {listing(worst)}"

    def note(self, message: str, names: Iterable[str] = (), *, category: type[TemplfitWarning] = FitWarning) -> None:
        """Keep a warning. Names for the same message are gathered and put in place of {}."""
        self.notes.setdefault((category, message), []).extend(names)

    def at_bound(self, batch: Batch, found: Minima) -> Array:
        # A barrier keeps a softened fit just off its bounds, and so does the infinite slope of a root.
        reach = np.maximum(100 * found.softness[:, None], _TOUCHING) * np.minimum(batch.high - batch.low, 1)
        touching: Array = (found.x <= batch.low + reach) | (found.x >= batch.high - reach) | found.capped
        touching[:, list(self.parameters.discrete)] = False
        return touching & (batch.low < batch.high)

    def review(self, batch: Batch, found: Minima, *, ignore_bound: int | None = None) -> list[str]:
        """Note what a user should know about these minima. Returns the bins at a wall."""
        labels, walls = self.parameters.labels, list[str]()
        softened = (found.softness > 0) & (found.value < np.inf)
        # A yield of zero is an equation that can be solved for a blinded parameter.
        for row in () if self.blinded.any() else np.flatnonzero(softened).tolist():
            with np.errstate(all="ignore"):
                walls += batch[[row]].evaluate(found.x[[row]]).walls()
        bounded = np.flatnonzero(self.at_bound(batch, found).any(axis=0))
        outside = (found.x > self.parameters.default_high) | (found.x < self.parameters.default_low)
        beyond = np.flatnonzero((outside & (batch.low < batch.high)).any(axis=0) & ~self.blinded)
        for message, names in {
            "the predicted yield is held at zero in {}": walls,
            "at a bound: {}": [labels[k] for k in bounded if k != ignore_bound],
            "the default range was widened for {}": [labels[k] for k in beyond],
            "the likelihood has another minimum along {}; the lowest one found is used": [
                labels[k] for k in found.other_parameter[found.other_gap < _NOTABLE_GAP] if not self.blinded[k]
            ],
        }.items():
            if names:
                self.note(message, names)
        return walls

    def record(self, **settings: Any) -> dict[str, Any]:
        """The fields that every result has. New warnings are also issued here."""
        notes = []
        for (category, text), names in self.notes.items():
            notes.append(text.replace("{}", listing(list(dict.fromkeys(names)))))
            announce(notes[-1:], category)
        return {
            "settings": {**settings, **self.settings},
            "origin": self.model.digest,
            "warnings": (*self.model.warnings, *notes),
        }
