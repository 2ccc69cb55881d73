"""The choice of one likelihood from an HS3 file, with the values and ranges of its variables."""

from dataclasses import dataclass

from templfit.base.errors import InputError, choose, listing
from templfit.base.lists import as_list
from templfit.formats.hs3.contents import AnalysisEntry, Contents, Domain, Likelihood, Section
from templfit.formats.hs3.decoding import inside
from templfit.formats.hs3.entries import Variable
from templfit.formats.rootgraph.terms import NameOrNumber
from templfit.formats.rootgraph.variables import Range, Span, Variables

DEFAULT_DOMAIN = "default_domain"
DEFAULT_VALUES = "default_values"
# The ends of the names of the domains that ROOT gives an analysis. It names them even if they are not written.
NUISANCES = "_nuisance_parameters"
GLOBAL_OBSERVABLES = "_global_observables"
POIS = "_parameters_of_interest"
_MOST_LISTED = 24  # names in a message


@dataclass(frozen=True)
class Analysis(Variables):
    name: str
    pairs: list[tuple[str, NameOrNumber]]  # each distribution with the name of its data, or with one measured value
    auxiliary: list[str]  # distributions that are constraints
    pois: list[str]

    def span(self, axis: Variable) -> Span:
        """The range of an observable: that of its axis, or else of its domain."""
        if axis.edges:
            return axis.edges[0], axis.edges[-1]
        low, high = self.range(axis.name).updated(axis.range)
        if low is None or high is None:
            raise InputError(f"the observable {axis.name!r} needs a min and a max")
        return low, high


def choose_analysis(
    contents: Contents, measurement: str | None, pdf: str | None, dataset: str | None, snapshot: str | None
) -> Analysis:
    names = list(contents.analyses or contents.likelihoods)
    if names and pdf is None and dataset is None:
        entry = _chosen(contents, names, measurement)
        likelihood = contents.likelihood(entry.likelihood)
    else:
        entry, likelihood = _with_settings(contents, names, measurement, _paired(contents, pdf, dataset))
    if snapshot is not None:
        choose("snapshot", snapshot, contents.parameter_points)
    with inside(f"analysis {entry.name!r}"):
        return _analysis(contents, entry, likelihood, snapshot)


def _chosen(contents: Contents, names: list[str], measurement: str | None) -> AnalysisEntry:
    """ROOT lists the one with Asimov data first, so that is passed over."""
    observed = [name for name in names if "asimov" not in name.lower()] or names
    if measurement is None and len(observed) > 1:
        contents.warn(f"of the analyses {listing(observed)}, the first is used")
    return contents.analysis(choose("analysis", measurement or observed[0], names))


def _paired(contents: Contents, pdf: str | None, dataset: str | None) -> Likelihood:
    """The likelihood of a pdf and a data set, either of which may be simultaneous."""
    pdf = _one_of("pdf", pdf, contents.whole_pdfs(), [*contents.joint_pdfs, *contents.distributions])
    dataset = _one_of("dataset", dataset, contents.whole_data(), [*contents.joint_data, *contents.data])
    pdfs = contents.joint_pdfs.get(pdf, {"": pdf})
    data = contents.joint_data.get(dataset, {"": dataset})
    if pdfs.keys() != data.keys():
        raise InputError(f"the pdf {pdf!r} and the dataset {dataset!r} do not have the same channels")
    return Likelihood(pdf, list(pdfs.values()), [data[label] for label in pdfs])


def _one_of(what: str, given: str | None, whole: list[str], every: list[str]) -> str:
    if not every:
        raise InputError(f"the file has no {what}")
    if given is not None:
        return choose(what, given, dict.fromkeys([*whole, *every]))
    if len(whole) != 1:
        offered = listing(whole or every, _MOST_LISTED)
        raise InputError(f"choose a {what} with --{what} or {what}=; the file has {offered}")
    return whole[0]


def _with_settings(
    contents: Contents, names: list[str], measurement: str | None, paired: Likelihood
) -> tuple[AnalysisEntry, Likelihood]:
    """An analysis of the same pdf, or the one that is named, lends its settings and its constraints."""
    if measurement is None:
        pdfs = set(paired.distributions)
        names = [name for name in names if set(_likelihood_of(contents, name).distributions) == pdfs]
    if not names:
        choose("analysis", measurement or paired.name, [paired.name])
        held = [name for name in contents.domains if name.endswith(GLOBAL_OBSERVABLES)]
        return AnalysisEntry(paired.name, likelihood=paired.name, domains=held), paired
    entry = _chosen(contents, names, measurement)
    lender = contents.likelihood(entry.likelihood)
    return entry, Likelihood(lender.name, paired.distributions, paired.data, lender.aux_distributions)


def _likelihood_of(contents: Contents, analysis: str) -> Likelihood:
    return contents.likelihood(contents.analysis(analysis).likelihood)


def _analysis(contents: Contents, entry: AnalysisEntry, likelihood: Likelihood, snapshot: str | None) -> Analysis:
    if entry.prior:
        contents.warn(f"the prior {entry.prior!r} is no part of the likelihood, and is not read")
    variables = _listed_variables(contents, entry, snapshot)
    domains = _domains(contents, entry)
    held = [axis.name for domain in domains if domain.name.endswith(GLOBAL_OBSERVABLES) for axis in domain.axes]

    ranges = {name: variable.range for name, variable in variables.items()}
    for domain in domains:
        for axis in domain.axes:
            ranges[axis.name] = ranges.get(axis.name, Range()).updated(axis.range)
    return Analysis(
        name=entry.name,
        pairs=list(zip(likelihood.distributions, likelihood.data, strict=True)),
        auxiliary=[*likelihood.aux_distributions, *entry.aux_likelihood_terms],
        pois=as_list(entry.parameters_of_interest or entry.parameter_of_interest or []),
        values=dict.fromkeys(held) | {name: variable.value for name, variable in variables.items()},
        constants={*held, *(name for name, variable in variables.items() if variable.const)},
        ranges=ranges,
    )


def _listed_variables(contents: Contents, entry: AnalysisEntry, snapshot: str | None) -> dict[str, Variable]:
    """Those of the snapshot win, and then those of the analysis's own points."""
    chosen: list[str] = [*as_list(entry.init or []), *([] if snapshot is None else [snapshot])]
    names = [*_implied(contents, contents.parameter_points, DEFAULT_VALUES, chosen), *chosen]
    return {variable.name: variable for name in names for variable in contents.parameter_point(name).parameters}


def _domains(contents: Contents, entry: AnalysisEntry) -> list[Domain]:
    """Later ones win."""
    listed: list[str] = [*as_list(entry.domains or []), *as_list(entry.domain or [])]
    of_root = (NUISANCES, GLOBAL_OBSERVABLES, POIS)
    chosen = [name for name in listed if name in contents.domains or not name.endswith(of_root)]
    names = dict.fromkeys([*_implied(contents, contents.domains, DEFAULT_DOMAIN, chosen), *chosen])
    return list(map(contents.domain, names))


def _implied(contents: Contents, section: Section, usual: str, chosen: list[str]) -> list[str]:
    """The entry that applies although the analysis does not name it: ROOT's usual one, or the only one."""
    if usual in section:
        return [usual]
    if chosen:
        return []
    if len(section) > 1:
        contents.warn(f"no analysis chooses one of the {section.title} {listing(list(section))}, so none is used")
        return []
    return list(section)
