"""Where the events of a channel lie, and how it takes in the events of another model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, suggest
from templfit.likelihood.events import Cuts, Events, within
from templfit.model.pdfs.regions import Region
from templfit.model.pdfs.variables import Category, Observable

Spans = Sequence[tuple[float, float]]
Ranges = Mapping[str, Spans]  # by observable
_ROUNDING = 1e-6  # of a range; ends that passed through a ROOT file have single precision


@dataclass(frozen=True, eq=False)
class EventSpace:
    observables: Mapping[str, Observable]
    region: Region  # that is fitted
    conditional: Sequence[str]

    def spans(self, name: str) -> Spans:
        item = self.observables[name]
        return self.region.outline.get(name, [(item.low, item.high)])

    def inside(self, events: Events) -> tuple[Array, list[str]]:
        """Which of a user's events lie in this space, and notes that count the others."""
        self._check_states(events)
        limits = {
            f"[{item.low:g}, {item.high:g}], the range of {name!r},": Region([{name: [(item.low, item.high)]}])
            for name, item in self.observables.items()
        }
        if self.region.outline:
            limits["the fit ranges"] = self.region
        inside = np.ones(len(events), bool)
        notes = []
        for described, region in limits.items():
            passing = region.holds(events.columns)
            if lost := np.count_nonzero(inside & ~passing):
                notes.append(f"{lost} of {len(events)} events lie outside {described} and are not fitted")
            inside &= passing
        return inside, notes

    def _check_states(self, events: Events) -> None:
        for name, item in self.observables.items():
            if not isinstance(item, Category):
                continue
            column = events.columns[name]
            if (bad := np.flatnonzero(~np.isin(column, item.codes))).size:
                raise InputError(f"event {bad[0]} has {name} = {column[bad[0]]:g}, which is not one of its states")

    def adopt(self, events: Events, source: Self) -> Events:
        """Those of the ``events`` of another space that lie in this one. That space must cover this one."""
        for name in self.observables:
            if name not in source.observables:
                raise InputError(f"the events have no observable {name!r}{suggest(name, source.observables)}")
            self._check_covered(name, source)
        for name in source.observables:
            if name not in self.observables:
                raise InputError(f"the model has no observable {name!r}")
        if not source.region.is_product:
            self._check_union_covered(source)
        return self._select(events, source, {})

    def _check_union_covered(self, source: Self) -> None:
        """The borders of both regions cut this space into cells, each of which is tried at its middle."""
        middles = {}
        for name, item in self.observables.items():
            cuts = np.unique([item.low, item.high, *self.region.cuts(name), *source.region.cuts(name)])
            cuts = cuts[(cuts >= item.low) & (cuts <= item.high)]
            middles[name] = item.codes if isinstance(item, Category) else (cuts[:-1] + cuts[1:]) / 2
        cells = dict(zip(middles, np.ix_(*middles.values()), strict=True))
        theirs = {name: source._recoded(name, column, self) for name, column in cells.items()}
        if (self.region.holds(cells) & ~source.region.holds(theirs)).any():
            raise InputError("the events cover a union of boxes that does not hold all of the fit ranges")

    def _check_covered(self, name: str, source: Self) -> None:
        """A part of the range that the events could never reach would be fitted as if it had been found empty."""
        item = self.observables[name]
        theirs = source.observables[name]
        if bool(item.states) != bool(theirs.states):
            raise InputError(f"{name!r} has states in one model and a range in the other")
        if item.states:
            covered = theirs.states_in(source.spans(name))
            for state in item.states_in(self.spans(name)):
                if state not in covered:
                    raise InputError(f"the events do not cover the state {state!r} of {name!r}")
        elif name not in self.conditional:
            slack = _ROUNDING * np.ptp(item.window)
            for low, high in self.spans(name):
                if not any(start - slack <= low and high <= end + slack for start, end in source.spans(name)):
                    ranges = ", ".join(f"[{start:g}, {end:g}]" for start, end in source.spans(name))
                    raise InputError(f"the events cover {name!r} in {ranges}, but the fit range is [{low:g}, {high:g}]")

    def _select(self, events: Events, source: Self, further_cuts: Cuts) -> Events:
        spans = {name: self.spans(name) for name in self.observables}
        cuts = {name: list(ends) for name, ends in further_cuts.items()}
        for name, item in self.observables.items():
            ends = self.region.cuts(name) or [item.low, item.high]
            if not item.states and ends != (source.region.cuts(name) or list(source.spans(name)[0])):
                cuts.setdefault(name, []).extend(ends)
        aligned = events.with_cuts(cuts) if cuts and events.with_cuts else events
        columns = {name: self._recoded(name, aligned.columns[name], source) for name in self.observables}
        # A new object, since the offset and the origin of Asimov events belong to the model that made them.
        selected = Events(columns, aligned.weights, aligned.is_weighted)
        inside = within(columns, spans) & self.region.holds(columns)
        if not inside.all():
            selected = selected[inside]
            announce(["events of another model that lie outside the ranges of this one are not fitted"])
        if events.with_cuts:
            selected.with_cuts = partial(self._select, events, source)
            selected.coarse = selected  # Nodes are few already, and merging them would blur the fit.
        return selected

    def _recoded(self, name: str, column: Array, source: Self) -> Array:
        """States go by name. One that this space lacks becomes NaN, which lies in no range."""
        states = self.observables[name].states
        if not states:
            return column
        recoded = np.full(column.shape, np.nan)
        for state, code in (source.observables[name].states or {}).items():
            recoded[column == code] = states.get(state, np.nan)
        return recoded
