"""From pdfs and data in Python to a workspace."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from templfit.base.errors import InputError, announce, located, suggest
from templfit.edit.editing import used_names
from templfit.expression import parse
from templfit.formats.columns import read_events
from templfit.formats.event_tables import Table
from templfit.likelihood.events import Events, within
from templfit.model.channels import Channel, Observation
from templfit.model.declaration import TEMPLFIT_VERSION, Declaration, NamedFormula
from templfit.model.events import Column, FitBox, ObservableRange, UnbinnedChannel, column_faults
from templfit.model.formulas import observables_behind
from templfit.model.measurements import Config, Measurement, Setting
from templfit.model.parts import UNLISTED
from templfit.model.pdf_constraints import ConstraintReader, without_constraints
from templfit.model.pdfs.composite import Simultaneous
from templfit.model.pdfs.declarable import DataOptions, Declarable
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.regions import Region
from templfit.model.pdfs.scope import Ranges
from templfit.model.pdfs.slots import frozen
from templfit.model.pdfs.terms import Variable, merged_variables
from templfit.model.pdfs.variables import Observable, Parameter
from templfit.model.pdfs.writing import unbound
from templfit.unbinned import histograms
from templfit.unbinned.histograms import Uhi
from templfit.workspace.workspace import Workspace


@dataclass(frozen=True)
class _Rows:
    """The events of one channel, as they were given."""

    events: Mapping[str, Column]
    weights: Column | None = None


def workspace_of(whole: Declarable, data: object, options: DataOptions) -> Workspace:
    pdfs = _by_channel(whole, options)
    for constraint in options.constraints:
        if constraint.observables:
            raise InputError(f"the constraint {constraint!r} depends on an observable")
    roots = [*pdfs.values(), *options.constraints]
    categories = [item.variables for item in whole.categories] if isinstance(whole, Simultaneous) else []
    variables = merged_variables([*(pdf.variables for pdf in roots), *categories])
    channels = _Channels({name: item for name, item in variables.items() if isinstance(item, Observable)}, options)

    declared, texts = unbound(roots)
    if taken := texts.keys() & variables.keys():
        raise InputError(f"{min(taken)!r} is the name of both a function and a variable")
    formulas = {name: parse(text) for name, text in texts.items()}
    of_events = {*channels.observables, *observables_behind(formulas, channels.observables.keys())}
    settings = {name: _setting(item) for name, item in variables.items() if isinstance(item, Parameter)}
    constraints = ConstraintReader(settings, formulas)
    for constraint in declared[len(pdfs) :]:
        constraints.add(constraint)

    given = channels.read(whole, pdfs, data)
    for (name, pdf), with_constraints in zip(pdfs.items(), declared, strict=False):
        if not pdf.observables:
            raise InputError(f"{pdf!r} has no observable")
        shape, factors = without_constraints(with_constraints, of_events.__contains__)
        for factor in factors:
            constraints.add(factor)
        channels.add(name, shape, pdf.observables, given[name])

    pois = _names([options.poi] if isinstance(options.poi, str | Parameter) else options.poi)
    named = tuple(NamedFormula(name=name, expression=text) for name, text in texts.items())
    # The measured value of a constraint has become a number in that constraint.
    used = used_names([*channels.binned, *channels.unbinned], named).union(pois)
    config = Config(
        poi=pois if len(pois) > 1 else "".join(pois),
        parameters=tuple(setting for name, setting in settings.items() if name in used or not setting.fixed),
        correlations=tuple(constraints.correlations) or UNLISTED,
    )
    declaration = Declaration(
        channels=tuple(channels.binned),
        unbinned=tuple(channels.unbinned) or UNLISTED,
        observations=tuple(channels.observations),
        formulas=named or UNLISTED,
        measurements=(Measurement(name="fit", config=config),),
        version=TEMPLFIT_VERSION,
    )
    workspace = Workspace.from_parts(declaration, "the model").with_warnings(channels.notes)
    announce(channels.notes)
    return workspace


Declarable.declare = workspace_of


def _by_channel(whole: Declarable, options: DataOptions) -> Mapping[str, PdfNode]:
    if isinstance(whole, Simultaneous):
        return whole.pdfs
    if not isinstance(whole, PdfNode) or not whole.is_bound:
        raise InputError(f"{whole!r} is part of a workspace already")
    return {options.channel or whole.name or "data": whole}


def _names(items: Iterable[Variable | str]) -> tuple[str, ...]:
    return tuple(item if isinstance(item, str) else item.name for item in items)


def _setting(parameter: Parameter) -> Setting:
    known = Setting.__struct_fields__
    for key in parameter.declaration:
        if key not in known:
            raise InputError(f"parameter {parameter.name!r}: unknown key {key!r}{suggest(key, known)}")
    # The workspace checks the values.
    return Setting(name=parameter.name).replace(**{key: frozen(value) for key, value in parameter.declaration.items()})


class _Channels:
    """Reads the data, and collects the channels."""

    def __init__(self, observables: Mapping[str, Observable], options: DataOptions) -> None:
        self.observables = observables
        self.binned: list[Channel] = []
        self.unbinned: list[UnbinnedChannel] = []
        self.observations: list[Observation] = []
        self.notes: list[str] = []
        self._options = options
        self._conditional = _names(options.conditional)
        for name in self._conditional:
            if name not in observables:
                raise InputError(f"there is no observable {name!r}{suggest(name, observables)}")
        self._region = Region.of({} if options.ranges is None else options.ranges, observables)

    def read(self, whole: Declarable, pdfs: Mapping[str, PdfNode], data: object) -> Mapping[str, _Rows | Uhi]:
        """By channel. Simultaneous data have a column for the category, or are given by state."""
        if not isinstance(whole, Simultaneous):
            return {name: self._read(data, pdf.observables) for name, pdf in pdfs.items()}
        if isinstance(data, Mapping) and data.keys() == pdfs.keys():
            return {state: self._read(data[state], pdf.observables) for state, pdf in pdfs.items()}
        every = self._read(data, self.observables)
        if not isinstance(every, _Rows):
            raise InputError("give a simultaneous pdf its histograms by state")
        return self._split(whole, every)

    def _read(self, data: object, names: Collection[str]) -> _Rows | Uhi:
        options = self._options
        if not isinstance(data, Table | dict) and isinstance(data, Uhi):  # A protocol is slow to ask.
            for key, value in (("bins", options.bins), ("selection", options.selection), ("weight", options.weight)):
                if value is not None:
                    raise InputError(f"{key!r} cannot be applied to a histogram")
            return data
        wanted = {name: item.states for name, item in self.observables.items() if name in names}
        if not wanted:
            return _Rows({})
        found = read_events(data, wanted, options.weight, options.selection)
        return _Rows(found.events, found.weights)

    def _split(self, whole: Simultaneous, every: _Rows) -> dict[str, _Rows]:
        is_lost = np.ones(len(every.events[whole.categories[0].name]), bool)
        by_state = {}
        for state, pdf in whole.pdfs.items():
            chosen = np.all([every.events[name].array == code for name, code in whole.codes[state].items()], axis=0)
            is_lost &= ~chosen
            events = {name: Column(every.events[name].array[chosen]) for name in sorted(pdf.observables)}
            by_state[state] = _Rows(events, None if every.weights is None else Column(every.weights.array[chosen]))
        if lost := np.count_nonzero(is_lost):
            names = " and ".join(repr(item.name) for item in whole.categories)
            self.notes.append(f"{lost} events have a state of {names} without a pdf, and are not fitted")
        return by_state

    def add(self, name: str, pdf: PdfNode, names: Collection[str], data: _Rows | Uhi) -> None:
        used = {key: item for key, item in self.observables.items() if key in names}
        if isinstance(data, _Rows) and self._options.bins is None and not self._options.chi2:
            self.unbinned.append(self._unbinned(name, pdf, used, data))
            return
        with located(f"channel {name!r}"):
            if any(item.states or key in self._conditional for key, item in used.items()):
                raise InputError("a binned fit takes no conditional observables or categories")
            if any(item.is_unbounded for item in used.values()):
                raise InputError("a binned fit needs observables with finite ranges")
            counts = self._counted(name, used, data) if isinstance(data, _Rows) else histograms.counts_of(data, [*used])
            self.binned.append(histograms.binned_channel(name, pdf, used, self._region_of(used), counts))
            self.observations.append(histograms.observation(name, counts, self._options.chi2))

    def _region_of(self, used: Mapping[str, Observable]) -> Region:
        """A channel may lack some of the observables."""
        if not self._region.is_product and (foreign := self._region.outline.keys() - used.keys()):
            raise InputError(f"a union of boxes limits {min(foreign)!r}, which the pdf of a channel does not have")
        return Region([{key: spans for key, spans in piece.items() if key in used} for piece in self._region.pieces])

    def _unbinned(self, name: str, pdf: PdfNode, used: Mapping[str, Observable], rows: _Rows) -> UnbinnedChannel:
        def stated(piece: Ranges) -> FitBox:
            return {key: tuple(used[key].states_in(spans)) or tuple(spans) for key, spans in piece.items()}

        boxes = tuple(map(stated, self._region_of(used).pieces))
        return UnbinnedChannel(
            name=name,
            observables=tuple(msgspec.convert(item.declaration, ObservableRange) for item in used.values()),
            pdf=pdf,
            conditional=tuple(key for key in self._conditional if key in used) or UNLISTED,
            ranges=boxes if len(boxes) > 1 else boxes[0] or None,
            frequencies=self._options.frequencies or None,
            events=rows.events,
            weights=rows.weights,
        )

    def _counted(self, name: str, used: Mapping[str, Observable], rows: _Rows) -> histograms.Counts:
        if fault := next(column_faults(rows.events, rows.weights), None):
            raise InputError(fault)
        columns = {key: column.array for key, column in rows.events.items()}
        weights = None if rows.weights is None else rows.weights.array
        counts = histograms.counted(Events(columns, weights, not self._options.frequencies), used, self._options.bins)
        covered = {key: [(edges[0], edges[-1])] for key, edges in zip(used, counts.edges, strict=True)}
        if lost := np.count_nonzero(~within(columns, covered)):
            self.notes.append(f"channel {name!r}: {lost} events lie outside the bins and are not fitted")
        return counts
