"""What an HS3 file holds: its sections, and what ROOT notes beside them."""

from collections.abc import Iterator
from typing import Literal, NoReturn

import msgspec

from templfit.base.errors import InputError, announce, suggest
from templfit.formats.hs3.decoding import Object, Undecoded, decode, inside, written_list
from templfit.formats.hs3.entries import Variable
from templfit.formats.rootgraph.terms import NameOrNumber

RESOLUTION_MODELS = ("gauss_model_function", "truth_model_function", "mixture_model")


class Likelihood(Object):
    name: str
    distributions: list[str]
    data: list[NameOrNumber]
    aux_distributions: list[str] = []

    def __post_init__(self) -> None:
        if len(self.distributions) != len(self.data):
            raise InputError("it must have one data set for each distribution")


class AnalysisEntry(Object):
    """The standard and ROOT differ in singulars and plurals."""

    name: str
    likelihood: str
    parameters_of_interest: str | list[str] = msgspec.field(default_factory=written_list)
    parameter_of_interest: str | list[str] = []
    domains: str | list[str] = []
    domain: str | list[str] = []
    init: str | list[str] = []
    prior: str | Undecoded | None = None
    aux_likelihood_terms: list[str] = []


class Domain(Object):
    name: str
    type: Literal["product_domain"] | None = None
    axes: list[Variable] = msgspec.field(default_factory=written_list)


class ParameterPoint(Object):
    name: str
    parameters: list[Variable] = []


class _FreeForm(Object, forbid_unknown_fields=False):
    """The standard lets it hold anything."""


class _Package(_FreeForm):
    name: str = ""


class _Metadata(_FreeForm):
    packages: list[_Package | str] = []


class _Joint(_FreeForm):
    """ROOT splits a simultaneous pdf and its data into one part for each label."""

    labels: list[str]
    distributions: list[str] = []


class _Attributes(_FreeForm):
    tags: list[str] = []


class _RootNotes(_FreeForm):
    combined_distributions: dict[str, _Joint] = {}
    combined_datasets: dict[str, _Joint] = {}
    attributes: dict[str, _Attributes] = {}


class _Misc(_FreeForm):
    root: _RootNotes = msgspec.field(default_factory=_RootNotes, name="ROOT_internal")


class _File(Object):
    metadata: _Metadata
    distributions: list[Undecoded] = []
    functions: list[Undecoded] = []
    data: list[Undecoded] = []
    likelihoods: list[Undecoded] = []
    analyses: list[Undecoded] = []
    domains: list[Undecoded] = []
    parameter_points: list[Undecoded] = []
    misc: _Misc = msgspec.field(default_factory=_Misc)
    schema: str | None = msgspec.field(default=None, name="$schema")


class Section(dict[str, Undecoded]):
    """Its entries by name. To look up one that is not there is a fault of the file."""

    def __init__(self, title: str, entries: list[Undecoded]) -> None:
        self.title = title
        for entry in entries:
            name = entry.get("name")
            if not isinstance(name, str):
                raise InputError(f"{title}: an entry has no name")
            if name in self:
                count = sum(other.get("name") == name for other in entries)
                raise InputError(f"{title}: the entry {name!r} is listed {count} times")
            self[name] = entry

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"there is no {name!r} among the {self.title}{suggest(name, self)}")


class Contents:
    def __init__(self, document: object, source: str) -> None:
        file = decode(document, _File)
        self.source = source
        self.distributions = Section("distributions", file.distributions)
        self.functions = Section("functions", file.functions)
        self.data = Section("data", file.data)
        self.likelihoods = Section("likelihoods", file.likelihoods)
        self.analyses = Section("analyses", file.analyses)
        self.domains = Section("domains", file.domains)
        self.parameter_points = Section("parameter_points", file.parameter_points)
        self.from_root = _Package("ROOT") in file.metadata.packages
        self.is_for_root = self.from_root or _Package("templfit") in file.metadata.packages

        notes = file.misc.root
        self._attributes = notes.attributes
        # The parts of each simultaneous pdf and data set, by label.
        self.joint_pdfs = {
            name: dict(zip(joint.labels, joint.distributions, strict=True))
            for name, joint in notes.combined_distributions.items()
        }
        self.joint_data = {
            name: {label: f"{name}_{label}" for label in joint.labels}
            for name, joint in notes.combined_datasets.items()
        }
        self._labels = {pdf: label for parts in self.joint_pdfs.values() for label, pdf in parts.items()}

    def warn(self, message: str) -> None:
        announce([f"{self.source}: {message}"])

    def likelihood(self, name: str) -> Likelihood:
        entry = self.likelihoods[name]
        with inside(f"likelihood {name!r}"):
            return decode(entry, Likelihood)

    def analysis(self, name: str) -> AnalysisEntry:
        """In a file without analyses, each likelihood stands for one."""
        if not self.analyses:
            return AnalysisEntry(name, likelihood=name)
        with inside(f"analysis {name!r}"):
            return decode(self.analyses[name], AnalysisEntry)

    def domain(self, name: str) -> Domain:
        entry = self.domains[name]
        with inside(f"domain {name!r}"):
            return decode(entry, Domain)

    def parameter_point(self, name: str) -> ParameterPoint:
        entry = self.parameter_points[name]
        with inside(f"parameter point {name!r}"):
            return decode(entry, ParameterPoint)

    def channel_name(self, pdf: str) -> str:
        return self._labels.get(pdf, pdf.removeprefix("model_"))

    def has_tag(self, name: str, tag: str) -> bool:
        """Whether ROOT has set this attribute on an entry."""
        return name in self._attributes and tag in self._attributes[name].tags

    def whole_pdfs(self) -> list[str]:
        """Those that are no part of another."""
        parts = set(self._labels)
        for entry in (*self.distributions.values(), *self.functions.values()):
            parts.update(_references(entry))
        for name in self.likelihoods:
            parts.update(self.likelihood(name).aux_distributions)
        singles = [name for name, entry in self.distributions.items() if entry.get("type") not in RESOLUTION_MODELS]
        return [*self.joint_pdfs, *(name for name in singles if name not in parts)]

    def whole_data(self) -> list[str]:
        parts = {name for joint in self.joint_data.values() for name in joint.values()}
        return [*self.joint_data, *(name for name in self.data if name not in parts)]


def _references(value: object) -> Iterator[str]:
    """The names in an entry of any type, known or not."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _references(item)
    elif isinstance(value, dict):
        yield from _references([item for key, item in value.items() if key not in ("name", "type")])
