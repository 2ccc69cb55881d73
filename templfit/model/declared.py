"""The parameters that the modifiers and formulas of a workspace declare, under one measurement."""

import graphlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import Findings, InputError, suggest
from templfit.base.jsontext import Document
from templfit.expression import Expression, constant_formulas, parse
from templfit.model.channels import Channel, check_unique
from templfit.model.mcstats import BinErrors, plan_bin_errors
from templfit.model.parameters import ParameterSet, configure, uniform, unit_gaussian
from templfit.model.pdf_trees import channel_pdfs, names_in, parameters_in, walk
from templfit.model.samples import Sample, formulas_of

Use = tuple[Channel, Sample, Document]

# Types that may share a name, and so a parameter, have the same family.
_FAMILY = {"histosys": "normsys"}


@dataclass(frozen=True)
class CorrelatedBlock:
    labels: list[str]
    matrix: Array  # the covariance; for a penalty, its curvature
    is_penalty: bool = False


@dataclass
class Declared:
    sets: dict[str, ParameterSet]
    formulas: dict[str, Expression]  # each after the formulas that it uses
    blocks: list[CorrelatedBlock] = field(default_factory=list)
    bin_errors: dict[str, BinErrors] = field(default_factory=dict)
    of_events: list[str] = field(default_factory=list)  # the parameters of unbinned channels
    observed: dict[str, set[str]] = field(default_factory=dict)  # the observables behind each formula that has any

    def behind(self, names: Iterable[str]) -> tuple[list[str], list[str]]:
        """The parameters that these names stand for, and the named formulas on the way, in order."""
        needed = set(names)
        for name in reversed(self.formulas):
            if name in needed:
                needed.update(set(self.formulas[name].names) - self.observed.get(name, set()))
        return sorted(needed - self.formulas.keys()), [name for name in self.formulas if name in needed]

    @cached_property
    def components(self) -> dict[str, tuple[ParameterSet, int]]:
        return {label: (item, index) for item in self.sets.values() for index, label in enumerate(item.labels)}

    def initial_values(self) -> dict[str, float]:
        """Every parameter and named formula at the start."""
        values: dict[str, float] = {
            label: np.float64(init)
            for item in self.sets.values()
            for label, init in zip(item.labels, item.inits, strict=True)
        }
        for name, formula in self.formulas.items():
            if name not in self.observed:
                values[name] = formula.evaluate(values)
        return values


def declare(channels: Sequence[Channel], document: Document, config: Document, findings: Findings) -> Declared:
    check_unique(config["parameters"], "setting for", "the measurement", findings)
    settings = {setting["name"]: setting for setting in config["parameters"]}
    formulas = _named_formulas(document.get("formulas", []), findings)
    uses, mentions = _collect_uses(channels)
    specs = [*document["channels"], *document.get("unbinned", [])]
    pdfs = [item for spec in specs for item in channel_pdfs(spec)]
    if pdfs:
        findings.raise_faults()
    observables = {name for *_, names in pdfs for name in names} - {*formulas, *uses, *settings}
    observed = _observables_behind(formulas, observables)
    for name in sorted(observed.keys() & {*uses, *mentions}):
        cause = f"it depends on the observable {min(observed[name])!r}, so only a pdf can use it"
        findings.fault(f"formula {name!r}", cause)
    _check_observables(pdfs, observed, findings)
    mentions.update({name: place for place, pdf, own in pdfs for name in names_in(pdf) if name not in own})
    envelopes = [(place, part, own) for place, pdf, own in pdfs for part in walk(pdf) if part["type"] == "envelope"]
    indices = {name: {"name": name, "inits": [0]} for _, part, _ in envelopes for name in parse(part["index"]).names}
    settings = {**indices, **settings} if indices else settings
    for owner, formula in formulas.items():
        mentions.update({name: f"formula {owner!r}" for name in formula.names if name not in observables})
    formulas = constant_formulas(mentions, {*formulas, *uses, *settings}) | formulas
    declared = Declared({}, formulas, observed=observed)
    for name, by_type in uses.items():
        if name not in formulas:
            declared.sets[name] = _defaults(name, by_type, findings)
        elif not set(by_type) <= {"normfactor", "normsys", "histosys", "morph"}:
            findings.fault(f"formula {name!r}", f"it has the name of a {' and '.join(by_type)} modifier")
    for name, setting in settings.items():
        stands_alone = name in mentions or setting.get("constraint", "none") != "none"
        if stands_alone and name not in uses and name not in formulas:
            start = setting.get("auxdata", [1.0])[0] / setting.get("factors", [1.0])[0] if "inits" not in setting else 0
            declared.sets[name] = uniform(name, "free", start, -math.inf, math.inf)
    for name, item in declared.sets.items():
        if name in settings or item.types[0] not in ("normsys", "histosys", "normfactor"):
            configure(item, settings.get(name, {}), findings)
    _check_mentions(declared, mentions, findings)
    findings.raise_faults()
    _add_bin_errors(declared, channels, settings, findings)
    for spec in config.get("correlations", []):
        _add_block(declared, spec, findings)
    for place, _, own in pdfs:
        for name in set(own) & {*declared.sets, *formulas}:
            findings.fault(place, f"{name!r} is both an observable and a parameter")
    for envelope in {repr(part): (place, part, own) for place, part, own in envelopes}.values():
        _add_choice(declared, *envelope, findings)
    declared.of_events = declared.behind(name for spec in document.get("unbinned", []) for name in parameters_in(spec))[
        0
    ]
    return declared


def _add_choice(declared: Declared, place: str, spec: Document, observables: list[str], findings: Findings) -> None:
    index, count = (
        declared.sets.get(parse(spec["index"]).names[0]) if parse(spec["index"]).names else None,
        len(spec["pdfs"]),
    )
    if index is None or index.types != ["free"] or index.constraint != "none" or index.inits[0] not in range(count):
        return findings.fault(
            place, f"an envelope's index must be a parameter of its own that starts at 0 to {count - 1}"
        )
    if len(index.penalties) not in (0, count):
        return findings.fault(place, f"the envelopes with the index {index.name!r} differ in their number of pdfs")
    index.low, index.high, index.penalties = [0.0], [count - 1.0], index.penalties or [0.0] * count
    for k, part in enumerate(spec["pdfs"]):
        labels = declared.behind(set(names_in(part)) - set(observables))[0]
        free = [label for label in labels for item, at in [declared.components[label]] if not item.fixed[at]]
        index.penalties[k] += spec.get("penalty", 0.5) * len(free)
        index.governed += [index.name, *free]
    return None


def _named_formulas(specs: list[Document], findings: Findings) -> dict[str, Expression]:
    check_unique(specs, "formula", "", findings)
    formulas = {}
    for spec in specs:
        try:
            formulas[spec["name"]] = parse(spec["expression"])
        except InputError as error:
            findings.fault(f"formula {spec['name']!r}", str(error))
    try:
        order = list(graphlib.TopologicalSorter({name: item.names for name, item in formulas.items()}).static_order())
    except graphlib.CycleError as error:
        findings.fault("", f"formulas depend on themselves: {' -> '.join(error.args[1])}")
        return formulas
    return {name: formulas[name] for name in order if name in formulas}


def _observables_behind(formulas: dict[str, Expression], observables: set[str]) -> dict[str, set[str]]:
    observed: dict[str, set[str]] = {}
    for name, formula in formulas.items():
        behind = observables.intersection(formula.names).union(*(observed.get(used, ()) for used in formula.names))
        if behind:
            observed[name] = behind
    return observed


def _check_observables(
    pdfs: list[tuple[str, Document, list[str]]], observed: dict[str, set[str]], findings: Findings
) -> None:
    for place, pdf, observables in pdfs:
        for name in names_in(pdf):
            if foreign := observed.get(name, set()).difference(observables):
                findings.fault(place, f"the formula {name!r} uses {min(foreign)!r}, which is not an observable here")


def _collect_uses(channels: Sequence[Channel]) -> tuple[dict[str, dict[str, list[Use]]], dict[str, str]]:
    """Where each name is used, by type (only the first normsys and histosys); and the names inside formulas."""
    uses: dict[str, dict[str, list[Use]]] = {}
    mentions: dict[str, str] = {}
    seen: dict[str, set[str]] = {"normsys": set(), "histosys": set()}
    # pyhf numbers the components of a staterror through the channels in sorted order.
    for channel in sorted(channels, key=lambda channel: channel.name):
        for sample in channel.samples:
            modifiers = list(sample.others)
            for kind, variations in (("normsys", sample.norms), ("histosys", sample.shapes)):
                if not seen[kind].issuperset(variations.names):
                    modifiers += [spec for spec in variations.specs if spec["name"] not in seen[kind]]
                    seen[kind].update(variations.names)
            for modifier in modifiers:
                if modifier["type"] == "formula":
                    names = (name for text in formulas_of(modifier) for name in parse(text).names)
                    mentions.update(dict.fromkeys(names, channel.place(sample, modifier["name"])))
                else:
                    by_type = uses.setdefault(modifier["name"], {})
                    by_type.setdefault(modifier["type"], []).append((channel, sample, modifier))
    return dict(sorted(uses.items())), mentions


def _defaults(name: str, by_type: dict[str, list[Use]], findings: Findings) -> ParameterSet:
    kind, uses = next(iter(by_type.items()))
    if len({_FAMILY.get(other, other) for other in by_type}) > 1:
        places = (f"a {other} in {found[0][0].place(found[0][1])}" for other, found in by_type.items())
        findings.fault(f"modifier {name!r}", f"one name cannot be {' and '.join(places)}")
    if kind in ("normsys", "histosys"):
        item = unit_gaussian(name, kind, 5.0)
        item.types = sorted(by_type)
        return item
    if kind == "normfactor":
        return uniform(name, kind, 1.0, 0.0, 10.0, open_above=True)
    if kind == "lumi":
        return uniform(name, kind, 1.0, 0.0, math.inf, constraint="gaussian")
    if kind == "morph":
        low = max(modifier["data"]["points"][0] for *_, modifier in uses)
        high = min(modifier["data"]["points"][-1] for *_, modifier in uses)
        return uniform(name, kind, (low + high) / 2, low, high)
    if kind == "shapefactor":
        sizes = {channel.bins: channel.name for channel, *_ in uses}
        if len(sizes) > 1:
            places = (f"{channel!r} with {bins}" for bins, channel in sizes.items())
            findings.fault(f"shapefactor {name!r}", f"shared by channels with unequal bins: {' and '.join(places)}")
        return uniform(name, kind, 1.0, 0.0, 10.0, max(sizes), open_above=True, per_bin=True)
    if kind == "shapesys" and len(uses) > 1:
        places = (channel.place(sample) for channel, sample, _ in uses[:3])
        findings.fault(f"shapesys {name!r}", f"it belongs to one sample, but is used in {' and '.join(places)}")
    return _gammas(name, kind, uses)


def _gammas(name: str, kind: str, uses: list[Use]) -> ParameterSet:
    """One factor for each bin of each channel, as wide as the relative error of the samples that carry it."""
    by_channel: dict[str, list[Use]] = {}
    for use in uses:
        by_channel.setdefault(use[0].name, []).append(use)
    widths: list[float] = []
    offsets = {}
    for channel, carriers in by_channel.items():
        offsets[channel] = len(widths)
        total = np.abs(np.sum([sample.nominal for _, sample, _ in carriers], axis=0))
        error = np.sqrt(np.square(np.array([modifier["data"] for *_, modifier in carriers], float)).sum(axis=0))
        usable = (total > 1e-30 * error) & (error > 1e-30 * total)
        widths += np.divide(error, total, out=np.zeros(len(total)), where=usable).tolist()
    item = uniform(name, kind, 1.0, 1e-10, 10.0, len(widths), open_above=True, per_bin=True, offsets=offsets)
    item.constraint = "gaussian" if kind == "staterror" else "poisson"
    item.fixed, item.sigmas, item.auxdata = [not w for w in widths], [w or 1.0 for w in widths], item.inits
    return item


def _check_mentions(declared: Declared, mentions: dict[str, str], findings: Findings) -> None:
    for name in declared.sets:
        base, bracket, _ = name.rpartition("[")
        if bracket and base in declared.sets and name in declared.sets[base].labels:
            findings.fault(f"modifier {name!r}", f"it has the name of a bin of {base!r}")
    for name, place in mentions.items():
        if name not in declared.formulas and name not in declared.components:
            hint = suggest(name, [*declared.formulas, *declared.components]) or "; list it in the measurement"
            findings.fault(place, f"the formula uses {name!r}, which is not a parameter{hint}")


def _add_bin_errors(
    declared: Declared, channels: Sequence[Channel], settings: dict[str, Document], findings: Findings
) -> None:
    chosen = [channel for channel in channels if channel.spec.get("auto_mc_stats", {}).get("threshold", -1) >= 0]
    start = declared.initial_values() if chosen else {}
    for channel in chosen:
        plan = declared.bin_errors[channel.name] = plan_bin_errors(channel, start)
        for item in plan.parameters:
            if declared.sets.setdefault(item.name, item) is not item:
                findings.fault(
                    f"channel {channel.name!r}", f"auto_mc_stats needs the name {item.name!r}, which is taken"
                )
            elif item.name in settings:
                configure(item, settings[item.name], findings)
    vars(declared).pop("components", None)


def _add_block(declared: Declared, spec: Document, findings: Findings) -> None:
    """Join Gaussian parameters in one constraint. A covariance also constrains free ones, around their start."""
    labels: list[str] = []
    for name in spec["parameters"]:
        labels += declared.sets[name].labels if name in declared.sets else [name]
    place, size = f"the correlation of {', '.join(map(repr, spec['parameters'][:3]))}", len(labels)
    taken = {label for block in declared.blocks for label in block.labels}
    kinds = spec.keys() - {"parameters"}
    if len(kinds) != 1:
        return findings.fault(place, "give one of 'correlation', 'covariance' and 'tikhonov'")
    allowed = {"correlation": ["gaussian"], "covariance": ["gaussian", "none"], "tikhonov": ["none"]}[kinds.pop()]
    for label in labels:
        if label not in declared.components:
            return findings.fault(place, f"there is no parameter {label!r}{suggest(label, declared.components)}")
        item = declared.components[label][0]
        if label in taken:
            return findings.fault(place, f"{label!r} is correlated twice; put all its partners in one entry")
        if item.sigmas_low or item.constraint not in allowed:
            return findings.fault(place, f"{label!r} must have a plain constraint of the kind {' or '.join(allowed)}")
        taken.add(label)
    if penalty := spec.get("tikhonov"):
        differences = penalty["strength"] * np.diff(np.eye(size), int(penalty.get("order", 2)), axis=0)
        return declared.blocks.append(CorrelatedBlock(labels, differences.T @ differences, True))
    given = spec["covariance" if "covariance" in spec else "correlation"]
    if isinstance(given, list) and [len(row) for row in given] != [size] * size:
        return findings.fault(place, f"the matrix must be {size} by {size}")
    matrix = np.array(given, float) if isinstance(given, list) else np.where(np.eye(size), 1.0, given)
    if "correlation" in spec:
        if not np.allclose(matrix.diagonal(), 1):
            return findings.fault(place, "a correlation matrix has ones on its diagonal")
        sigmas = [item.sigmas[index] for item, index in map(declared.components.__getitem__, labels)]
        matrix = matrix * np.outer(sigmas, sigmas)
    if not _is_covariance(matrix):
        return findings.fault(place, "the matrix must be symmetric and positive definite")
    return declared.blocks.append(CorrelatedBlock(labels, (matrix + matrix.T) / 2))


def _is_covariance(matrix: Array) -> bool:
    if not (matrix.diagonal() > 1e-60).all() or np.abs(matrix).max() > 1e60:
        return False
    scaled = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    return bool(np.allclose(scaled, scaled.T, atol=1e-6) and np.linalg.eigvalsh(scaled)[0] > 1e-12)
