"""An HS3 file as a workspace document, with the meaning that the standard and ROOT give it."""

import math

import msgspec
import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing
from templfit.base.jsontext import Document
from templfit.formats.hs3.constraints import constrain
from templfit.formats.hs3.contents import Analysis, Contents
from templfit.formats.hs3.data import check_data, columns, counts_in
from templfit.formats.hs3.distributions import RATE_DENSITIES, Distributions
from templfit.formats.hs3.entries import Slot, axis_edges, inside, is_number, term
from templfit.formats.hs3.functions import Functions
from templfit.formats.hs3.graph import bin_centres, bin_volumes
from templfit.formats.hs3.histfactory import HistFactoryReader
from templfit.formats.hs3.symbols import Symbols
from templfit.formats.rootmodel import RootModel
from templfit.model import coding
from templfit.model.channels import Axis, Channel
from templfit.model.events import Column
from templfit.model.measurements import Bounds, Correlation
from templfit.model.modifiers import Formula
from templfit.model.pdf_trees import names_in, parts_of, walk, with_texts
from templfit.model.pdfs.reading import PdfReader
from templfit.model.samples import Sample

_SAME_EDGE = 1e-9  # of the range of an axis
_UNCUT_SIGMAS = 6  # A range that ends this far from a measured value does not change its Gaussian.


def read_hs3(
    document: Document, source: str, measurement: str | None, pdf: str | None = None, dataset: str | None = None
) -> Document:
    with inside(source):
        contents = Contents(document, source)
        return _Reader(contents, contents.analysis(measurement, pdf, dataset)).read()


class _Reader:
    def __init__(self, contents: Contents, analysis: Analysis) -> None:
        self.contents = contents
        self.analysis = analysis
        self.model = RootModel()
        self.functions = Functions(contents, analysis)
        self.graph = self.functions.graph
        self.symbols = Symbols(contents, analysis, self.graph, self.model)
        self.templates = HistFactoryReader(self.symbols)
        self.unbinned: list[Document] = []
        self.constraints: list[Document] = []  # pdfs without observables, in the names of the file

    def read(self) -> Document:
        pairs = [(pdf, self._data(data)) for pdf, data in self.analysis.pairs]
        # Templates come first, since they decide the names of the parameters that they share.
        for pdf, data in sorted(pairs, key=lambda pair: not self._holds_templates(pair[0])):
            with inside(f"channel {pdf!r}"):
                self._channel(pdf, data)
        correlations = self._apply_constraints()
        chosen = self.model.measurement(self.analysis.name, self.analysis.pois, set(self.model.settings))
        document: Document = coding.encode(self.model.declaration([chosen]))
        if correlations:
            document["measurements"][0]["config"]["correlations"] = msgspec.to_builtins(correlations)
        if self.unbinned:
            document["unbinned"] = self.unbinned
        return document

    def _data(self, slot: Slot) -> Document:
        if slot not in self.contents.sections["data"] and is_number(slot):
            return {"name": str(slot), "type": "point", "value": float(slot)}
        data = self.contents.entry("data", str(slot))
        with inside(f"data {slot!r}"):
            check_data(data)
        return data

    def _factors(self, name: str) -> list[Document]:
        entry = self.contents.entry("distributions", name)
        if entry.get("type") != "product_dist" or not entry.keys() <= {"name", "type", "factors", "x"}:
            return [entry]
        return [factor for part in entry["factors"] for factor in self._factors(part)]

    def _holds_templates(self, name: str) -> bool:
        return any(factor.get("type") == "histfactory_dist" for factor in self._factors(name))

    def _channel(self, pdf: str, data: Document) -> None:
        name = self.contents.labels.get(pdf, pdf.removeprefix("model_"))
        if self._holds_templates(pdf):
            self._templates(pdf, data)
        elif data["type"] == "point":
            self._point(name, pdf, data)
        elif binning := self._binning(pdf, data):
            self._binned(name, pdf, data, binning)
        else:
            self._unbinned(name, pdf, data)

    def _templates(self, pdf: str, data: Document) -> None:
        templates, *others = sorted(self._factors(pdf), key=lambda factor: factor.get("type") != "histfactory_dist")
        self.templates.channel(templates, data)
        observables = {axis["name"] for axis in templates.get("axes") or data["axes"]}
        for factor in others:
            spec = Distributions(self.functions, {}).pdf(factor["name"])
            if observables & self.graph.variables_in(spec):
                raise InputError(f"{factor['name']!r} depends on an observable, so it is no constraint")
            self.constraints.append(spec)

    def _binning(self, pdf: str, data: Document) -> list[Document]:
        """The axes in whose bins the data are counted, if they are."""
        for factor in self._factors(pdf):
            if factor.get("type") in ("bincounts_extended_dist", "bincounts_density_dist"):
                return list(factor.get("axes") or data["axes"])
            if factor.get("type") in ("binsampling", "binsampling_dist") and data["type"] == "unbinned":
                stated = {axis["name"]: axis for axis in data["axes"]}
                if list(stated) != [factor["observable"]] or not stated[factor["observable"]].keys() & {
                    "nbins",
                    "edges",
                }:
                    raise InputError("bin sampling needs binned data, or one observable with a binning")
                low, high = self.analysis.span(data["axes"][0])
                return [{"min": low, "max": high} | data["axes"][0]]
        return list(data["axes"]) if data["type"] == "binned" else []

    def _pdf(self, name: str, axes: list[Document]) -> Document:
        """Without its constraints."""
        observables = {axis["name"]: axis for axis in axes}
        spec = Distributions(self.functions, observables).pdf(name)
        variables = self.graph.variables_in(spec)
        if variables.isdisjoint(observables):
            used = listing(sorted(variables))
            raise InputError(f"it depends on no observable of its data ({', '.join(observables)}), but on {used}")
        return self._without_constraints(spec, set(observables))

    def _translated(self, spec: Document, axes: list[Document]) -> Document:
        spans = {axis["name"]: self.analysis.span(axis) for axis in axes}
        return with_texts(spec, lambda text: self.symbols.translated(self.graph.tabulated(text, spans), spans))

    def _without_constraints(self, spec: Document, observables: set[str]) -> Document:
        """Moves the factors that have no observable to ``constraints``."""
        kept = []
        for part in parts_of(spec):
            if spec["type"] == "product" and not observables & self.graph.variables_in(part):
                self.constraints.append(part)
            else:
                kept.append(self._without_constraints(part, observables))
        if not kept:
            return spec
        if spec["type"] == "product" and len(kept) == 1:
            return kept[0]
        return spec | ({"pdf": kept[0]} if "pdf" in spec else {"pdfs": kept})

    def _binned(self, name: str, pdf: str, data: Document, axes: list[Document]) -> None:
        edges = {axis["name"]: axis_edges(axis) for axis in axes}
        counts = counts_in(data, edges)
        spec = self._pdf(pdf, axes)
        if rate := self._rate_of_histograms(spec, edges):
            bins = zip(bin_centres(edges), bin_volumes(edges).tolist(), strict=True)
            yields = [self.symbols.translated(f"{volume!r} * ({self.graph.at(rate, at)})") for at, volume in bins]
            modifier = Formula(name=f"{name}_yields", data=tuple(yields))
            sample = Sample(name=pdf, data=(1.0,) * len(counts), modifiers=(modifier,))
        else:
            total = 1.0 if _is_extended(spec) else float(counts.sum())
            sample = Sample(name=pdf, data=(total,), pdf=PdfReader().read(self._translated(spec, axes)), modifiers=())
        listed = tuple(Axis(name=key, edges=tuple(along.tolist())) for key, along in edges.items())
        self.model.add_finished_channel(Channel(name=name, axes=listed, samples=(sample,)), counts.tolist())

    def _rate_of_histograms(self, spec: Document, edges: dict[str, Array]) -> str | None:
        """The density of events, if the pdf is one that is constant in each of these bins."""
        if self.contents.distributions[spec["name"]]["type"] not in RATE_DENSITIES or spec["type"] != "extended":
            return None
        rate: str = spec["pdf"]["expression"]
        for name, along in edges.items():
            steps = self.graph.steps(rate, name, (along[0], along[-1]))
            is_aligned = np.isclose(steps[:, None], along, rtol=0, atol=_SAME_EDGE * np.ptp(along)).any(axis=1).all()
            if not (is_aligned and self.graph.is_stepwise(rate, name)):
                return None
        return rate

    def _unbinned(self, name: str, pdf: str, data: Document) -> None:
        spec = self._pdf(pdf, data["axes"])
        used = self.graph.variables_in(spec)
        axes = [axis for axis in data["axes"] if axis["name"] in used]
        events = columns(data)
        channel: Document = {
            "name": name,
            "observables": [{"name": axis["name"], "range": list(self.analysis.span(axis))} for axis in axes],
            "pdf": self._translated(spec, axes),
            "events": {axis["name"]: Column(events[axis["name"]]) for axis in axes},
        }
        if data.get("weights"):
            channel["weights"] = Column(data["weights"])
        self.unbinned.append(channel)

    def _point(self, name: str, pdf: str, data: Document) -> None:
        """One measured number: a count, the constraint of a parameter, or else one event."""
        entry = self.contents.distributions[pdf]
        (axis,) = data.get("axes") or [{"name": entry.get("x", entry.get("m"))}]
        if not isinstance(axis["name"], str):
            raise InputError("its data are one number, but no axis tells of which variable")
        variable = axis["name"]
        value = float(data["value"])
        spec = Distributions(self.functions, {variable: axis}).pdf(pdf)
        if variable not in self.graph.variables_in(spec):
            raise InputError(f"it does not depend on {variable!r}, the variable of its data")
        width = self._constant(entry["sigma"]) if spec["type"] == "gaussian" else None
        if data.get("uncertainty") and not math.isclose(data["uncertainty"], width or 0):
            raise InputError("the 'uncertainty' of the data is not the sigma of a Gaussian, so it cannot be used")
        if spec["type"] == "poisson" and entry["x"] == variable:
            self._count(name, spec, value)
        elif self._is_constraint(spec, axis, value, width):
            self.constraints.append(with_texts(spec, lambda text: self.graph.at(text, {variable: value})))
        else:
            self._unbinned(name, pdf, {"axes": [axis], "entries": [[value]]})

    def _constant(self, slot: Slot) -> float | None:
        if is_number(slot):
            return float(slot)
        return self.analysis.start(str(slot)) if self.analysis.is_const(str(slot)) else None

    def _is_constraint(self, spec: Document, axis: Document, value: float, width: float | None) -> bool:
        """Without a range a pdf can be nothing else. Within one, it is a Gaussian of a parameter that has none yet."""
        ends = self.analysis.ranges.get(axis["name"], {}) | axis
        if "min" not in ends or "max" not in ends:
            return True
        others = [name for name in names_in(spec) if name != axis["name"] and not self.analysis.is_const(name)]
        if width is None or len(others) != 1 or others[0] not in self.model.components:
            return False
        setting = self.model.settings[self.model.components[others[0]][0]]
        is_first = setting.auxdata is None and not any(others[0] in names_in(other) for other in self.constraints)
        return is_first and min(value - ends["min"], ends["max"] - value) > _UNCUT_SIGMAS * width

    def _count(self, name: str, poisson: Document, count: float) -> None:
        mean = poisson["mean"] if isinstance(poisson["mean"], str) else term(poisson["mean"])
        modifier = Formula(name=f"{name}_mean", data=self.symbols.translated(mean))
        channel = Channel(name=name, samples=(Sample(name=name, data=(1.0,), modifiers=(modifier,)),))
        self.model.add_finished_channel(channel, [math.floor(count) if poisson["rounded"] else count])

    def _apply_constraints(self) -> list[Correlation]:
        """Completes the settings of the parameters, and returns their correlations."""
        for variable, pdf in self.templates.measured.items():
            if variable in self.model.components and not self.analysis.is_const(variable):
                raise InputError(f"the constraint {pdf!r} needs a fixed {variable!r}, which is a free parameter")
        for name in (*self.templates.pending, *self.analysis.auxiliary):
            if name not in self.templates.applied:
                self.constraints.append(Distributions(self.functions, {}).pdf(name))
        factors = [part for spec in self.constraints for part in walk(spec) if part["type"] != "product"]
        factors = [
            with_texts(part, self.symbols.in_parameters)
            for part in factors
            if part.get("name") not in self.templates.applied
        ]
        self._apply_domains()
        self._apply_values()
        if factors:  # so that a second constraint is refused, and does not replace the modifier's
            for name in self.templates.constrained:
                self.model.change(name, constraint=self.model.settings[name].constraint or "gaussian")
        correlations = constrain(self.model.settings, list(map(PdfReader().read, factors)))
        self._drop_unused()
        return correlations

    def _apply_domains(self) -> None:
        """An end that a domain gives is stated. One that it leaves out keeps ROOT's default."""
        ranges: dict[str, list[Bounds]] = {}
        for root_name, (name, _) in self.model.components.items():
            ends = self.analysis.ranges.get(root_name, {})
            ranges.setdefault(name, []).append((ends.get("min"), ends.get("max")))
        for name, listed in ranges.items():
            self.model.state_bounds(name, listed)

    def _apply_values(self) -> None:
        starts = {}
        for root_name in self.model.components:
            start: float = self.analysis.values.get(root_name, {}).get("value", self.model.start(root_name))
            if not self.analysis.is_const(root_name):  # The domain of an analysis may leave out the default value.
                ends = self.analysis.ranges.get(root_name, {})
                start = min(max(start, ends.get("min", start)), ends.get("max", start))
            starts[root_name] = start
        self.model.set_starts(starts)
        self.model.set_fixed(filter(self.analysis.is_const, self.model.components))

    def _drop_unused(self) -> None:
        """The measured values of constraints are no parameters."""
        for name, setting in list(self.model.settings.items()):
            is_used = name in self.symbols.in_formulas or name in self.model.modifier_names
            if not is_used and setting.constraint is None:
                del self.model.settings[name]


def _is_extended(pdf: Document) -> bool:
    if pdf["type"] == "product":
        return any(map(_is_extended, pdf["pdfs"]))
    return bool(pdf["type"] == "extended" or (pdf["type"] == "sum" and "fractions" not in pdf))
