"""What an HS3 file holds, and the choice of one analysis from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace

from templfit.base.errors import Findings, InputError, announce, choose, listing, suggest
from templfit.base.jsontext import Document
from templfit.base.lists import as_list
from templfit.formats.hs3.entries import VARIABLE_KEYS, Slot, check_keys, inside
from templfit.model.parts import check_unique

_SECTIONS = ("distributions", "functions", "data", "likelihoods", "analyses", "domains", "parameter_points")
_ANALYSIS_KEYS = (
    *("name", "likelihood", "parameters_of_interest", "parameter_of_interest"),
    *("domain", "domains", "init", "prior", "aux_likelihood_terms"),
)
# ROOT names these domains in an analysis even if they are empty and not written.
_GLOBAL_OBSERVABLES = "_global_observables"
_ROOT_DOMAINS = ("_nuisance_parameters", "_parameters_of_interest", _GLOBAL_OBSERVABLES)
_ROOT_INFINITY = 1e30
RESOLUTION_MODELS = ("gauss_model_function", "truth_model_function", "mixture_model")


@dataclass(frozen=True)
class Analysis:
    name: str
    pairs: list[tuple[str, Slot]]  # each distribution with the name of its data, or with one measured value
    auxiliary: list[str]
    pois: list[str]
    values: dict[str, Document]  # the value of each variable, and whether it is const
    ranges: dict[str, dict[str, float]]  # its min and max, where they are stated

    def is_const(self, name: str) -> bool:
        return bool(self.values.get(name, {}).get("const"))

    def start(self, name: str) -> float:
        """The value of a variable, or else the middle of its range."""
        if "value" in self.values.get(name, {}):
            return float(self.values[name]["value"])
        ends = self.ranges.get(name, {})
        return (ends["min"] + ends["max"]) / 2 if len(ends) == 2 else 0.0

    def span(self, axis: Document) -> tuple[float, float]:
        """The range of an observable: that of its axis, or else of its domain."""
        ends = {**self.ranges.get(axis["name"], {}), **_stated_ends(axis)}
        if "edges" in axis:
            return axis["edges"][0], axis["edges"][-1]
        if len(ends) < 2:
            raise InputError(f"the observable {axis['name']!r} needs a min and a max")
        return ends["min"], ends["max"]


class Contents:
    """The sections of a file, each by name."""

    def __init__(self, document: Document, source: str) -> None:
        check_keys(document, (*_SECTIONS, "metadata", "misc", "$schema"))
        findings = Findings("")
        for section in _SECTIONS:
            check_unique(
                [SimpleNamespace(name=item["name"]) for item in document.get(section, [])], "entry", section, findings
            )
        if findings.faults:
            raise InputError(findings.faults[0])
        self.source = source
        self.sections = {key: {item["name"]: item for item in document.get(key, [])} for key in _SECTIONS}
        self.distributions = self.sections["distributions"]
        self.functions = self.sections["functions"]
        packages = document["metadata"].get("packages") or []
        self.from_root = any(isinstance(package, dict) and package.get("name") == "ROOT" for package in packages)
        internal = document.get("misc", {}).get("ROOT_internal", {})
        # ROOT splits a simultaneous pdf and its data into one part for each label.
        self._joint_pdfs = {
            name: dict(zip(joint["labels"], joint["distributions"], strict=True))
            for name, joint in internal.get("combined_distributions", {}).items()
        }
        self._joint_data = {
            name: {label: f"{name}_{label}" for label in joint["labels"]}
            for name, joint in internal.get("combined_datasets", {}).items()
        }
        self.labels = {pdf: label for parts in self._joint_pdfs.values() for label, pdf in parts.items()}

    def entry(self, section: str, name: str) -> Document:
        entries = self.sections[section]
        if name not in entries:
            raise InputError(f"there is no {name!r} among the {section}{suggest(name, entries)}")
        found: Document = entries[name]
        return found

    def warn(self, message: str) -> None:
        announce([f"{self.source}: {message}"])

    def analysis(self, measurement: str | None, pdf: str | None, dataset: str | None) -> Analysis:
        analyses = self.sections["analyses"]
        if not analyses:
            analyses = {name: {"name": name, "likelihood": name} for name in self.sections["likelihoods"]}
        if analyses and pdf is None and dataset is None:
            analysis = self._chosen_analysis(analyses, measurement)
            likelihood = self.entry("likelihoods", analysis["likelihood"])
        else:
            analysis, likelihood = self._from_parts(analyses, measurement, pdf, dataset)
        with inside(f"likelihood {likelihood['name']!r}"):
            check_keys(likelihood, ("name", "distributions", "data", "aux_distributions"))
            if len(likelihood["distributions"]) != len(likelihood["data"]):
                raise InputError("it must have one data set for each distribution")
        with inside(f"analysis {analysis['name']!r}"):
            check_keys(analysis, _ANALYSIS_KEYS)
            if analysis.get("prior"):
                self.warn(f"the prior {analysis['prior']!r} is no part of the likelihood, and is not read")
            values = self._values(analysis)
            domains = self._domains(analysis)
            for domain in domains:
                if domain["name"].endswith(_GLOBAL_OBSERVABLES):
                    _hold(values, domain)
            return Analysis(
                name=analysis["name"],
                pairs=list(zip(likelihood["distributions"], likelihood["data"], strict=True)),
                auxiliary=[*(likelihood.get("aux_distributions") or []), *analysis.get("aux_likelihood_terms", [])],
                pois=as_list(analysis.get("parameters_of_interest") or analysis.get("parameter_of_interest") or []),
                values=values,
                ranges=_ranges(values, domains),
            )

    def _chosen_analysis(self, analyses: dict[str, Document], measurement: str | None) -> Document:
        """ROOT lists the one with Asimov data first, so that is passed over."""
        observed = [name for name in analyses if "asimov" not in name.lower()] or list(analyses)
        if measurement is None and len(observed) > 1:
            self.warn(f"of the analyses {listing(observed)}, the first is used")
        return analyses[choose("analysis", measurement or observed[0], analyses)]

    def _from_parts(
        self, analyses: dict[str, Document], measurement: str | None, pdf: str | None, dataset: str | None
    ) -> tuple[Document, Document]:
        """An analysis and a likelihood for a pdf and a data set. An analysis of that pdf lends its settings."""
        pdf = _one_of("pdf", pdf, self._whole_pdfs(), [*self._joint_pdfs, *self.distributions])
        dataset = _one_of("dataset", dataset, self._whole_data(), [*self._joint_data, *self.sections["data"]])
        pdfs = self._joint_pdfs.get(pdf, {"": pdf})
        data = self._joint_data.get(dataset, {"": dataset})
        if pdfs.keys() != data.keys():
            raise InputError(f"the pdf {pdf!r} and the dataset {dataset!r} do not have the same channels")
        paired = {"distributions": list(pdfs.values()), "data": [data[label] for label in pdfs]}
        likelihoods = {name: self.entry("likelihoods", item["likelihood"]) for name, item in analyses.items()}
        of_pdf = {
            name: analyses[name]
            for name, likelihood in likelihoods.items()
            if set(likelihood["distributions"]) == set(pdfs.values())
        }
        if not of_pdf and measurement is None:
            held = [name for name in self.sections["domains"] if name.endswith(_GLOBAL_OBSERVABLES)]
            return {"name": pdf, "domains": held}, {"name": pdf, **paired}
        if not analyses:
            return {"name": choose("analysis", str(measurement), [pdf])}, {"name": pdf, **paired}
        analysis = self._chosen_analysis(of_pdf if measurement is None else analyses, measurement)
        return analysis, likelihoods[analysis["name"]] | paired

    def _whole_pdfs(self) -> list[str]:
        """Those that are no part of another."""
        parts = set(self.labels)
        for entry in (*self.distributions.values(), *self.functions.values()):
            parts.update(_references(entry))
        for likelihood in self.sections["likelihoods"].values():
            parts.update(likelihood.get("aux_distributions") or [])
        singles = [name for name, entry in self.distributions.items() if entry.get("type") not in RESOLUTION_MODELS]
        return [*self._joint_pdfs, *(name for name in singles if name not in parts)]

    def _whole_data(self) -> list[str]:
        parts = {name for joint in self._joint_data.values() for name in joint.values()}
        return [*self._joint_data, *(name for name in self.sections["data"] if name not in parts)]

    def _default(self, section: str, usual: str, is_chosen: bool) -> list[str]:
        """The entry that applies although the analysis does not name it: ROOT's usual one, or the only one."""
        names = list(self.sections[section])
        if usual in names:
            return [usual]
        if is_chosen:
            return []
        if len(names) > 1:
            self.warn(f"no analysis chooses one of the {section} {listing(names)}, so none is used")
            return []
        return names

    def _values(self, analysis: Document) -> dict[str, Document]:
        chosen = as_list(analysis.get("init") or [])
        values = {}
        for name in (*self._default("parameter_points", "default_values", bool(chosen)), *chosen):
            point = self.entry("parameter_points", name)
            with inside(f"parameter point {name!r}"):
                check_keys(point, ("name", "parameters"))
                for variable in point.get("parameters") or []:
                    check_keys(variable, VARIABLE_KEYS)
                    values[variable["name"]] = variable
        return values

    def _domains(self, analysis: Document) -> list[Document]:
        """Later ones win."""
        listed = [*as_list(analysis.get("domains") or []), *as_list(analysis.get("domain") or [])]
        chosen = [name for name in listed if name in self.sections["domains"] or not name.endswith(_ROOT_DOMAINS)]
        names = dict.fromkeys([*self._default("domains", "default_domain", bool(chosen)), *chosen])
        domains = [self.entry("domains", name) for name in names]
        for domain in domains:
            with inside(f"domain {domain['name']!r}"):
                choose("type", domain.get("type", "product_domain"), ["product_domain"])
                check_keys(domain, ("name", "type", "axes"))
                for axis in domain.get("axes") or []:
                    check_keys(axis, VARIABLE_KEYS)
        return domains


def _one_of(what: str, given: str | None, whole: list[str], every: list[str]) -> str:
    if not every:
        raise InputError(f"the file has no {what}")
    if given is not None:
        return choose(what, given, dict.fromkeys([*whole, *every]))
    if len(whole) != 1:
        raise InputError(f"choose a {what} with --{what} or {what}=; the file has {listing(whole or every, 24)}")
    return whole[0]


def _references(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _references(item)
    elif isinstance(value, dict):
        yield from _references([item for key, item in value.items() if key not in ("name", "type")])


def _hold(values: dict[str, Document], domain: Document) -> None:
    for axis in domain.get("axes") or []:
        name = axis["name"]
        values[name] = values.get(name, {}) | {"const": True}


def _ranges(values: dict[str, Document], domains: list[Document]) -> dict[str, dict[str, float]]:
    ranges: dict[str, dict[str, float]] = {}
    for name, variable in values.items():
        if ends := _stated_ends(variable):
            ranges[name] = ends
    for domain in domains:
        for axis in domain.get("axes") or []:
            ranges.setdefault(axis["name"], {}).update(_stated_ends(axis))
    return ranges


def _stated_ends(variable: Document) -> dict[str, float]:
    ends = {key: variable[key] for key in ("min", "max") if variable.get(key) is not None}
    return {key: end for key, end in ends.items() if abs(end) < _ROOT_INFINITY}
