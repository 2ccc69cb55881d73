"""Finding the parameters that the modifiers, formulas and pdfs of a model declare."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from immutabledict import immutabledict

from templfit.base.errors import Findings, InputError, listing, suggest
from templfit.expression import Expression, constant_formulas
from templfit.model.channels import Channel
from templfit.model.correlations import correlated_blocks
from templfit.model.declaration import Declaration
from templfit.model.declared import Declared
from templfit.model.envelopes import choice_indices, index_names
from templfit.model.formulas import observables_behind, parsed_in_order
from templfit.model.mcstats import plan_bin_errors
from templfit.model.measurements import Config, Setting
from templfit.model.modifiers import HistoSys, Modifier, NormSys
from templfit.model.modifiers.modifier import Use
from templfit.model.parameters import FREE, ParameterSet, alike
from templfit.model.parts import check_unique
from templfit.model.pdf_uses import PdfUse
from templfit.model.samples import Sample
from templfit.model.settings import configured
from templfit.model.shape_sums import with_ranges_held

UsesByKind = dict[type[Modifier], list[Use[Modifier]]]


@dataclass
class _Names:
    """Where the names of a model occur."""

    uses: dict[str, UsesByKind] = field(default_factory=dict)  # as the names of modifiers
    mentions: dict[str, str] = field(default_factory=dict)  # inside formulas: one place for each


def declare(declaration: Declaration, config: Config, findings: Findings) -> Declared:
    check_unique(config.parameters, "setting for", "the measurement", findings)
    formulas = parsed_in_order(declaration.formulas, findings)
    pdfs = [use for channel in declaration.all_channels for use in channel.pdf_uses()]
    _check_pdf_formulas(pdfs, findings)
    findings.raise_faults()

    names = _in_modifiers(declaration.channels)
    settings = {setting.name: setting for setting in config.parameters}
    observables = {name for use in pdfs for name in use.observables}.difference(formulas, names.uses, settings)
    observed = observables_behind(formulas, observables)
    _check_observed(observed, names, pdfs, findings)
    for use in pdfs:
        names.mentions.update(dict.fromkeys(use.parameters, use.place))
    for owner, formula in formulas.items():
        names.mentions.update({name: f"formula {owner!r}" for name in formula.names if name not in observables})
    settings = {name: Setting(name=name, inits=(0,)) for name in index_names(pdfs)} | settings
    formulas = constant_formulas(names.mentions, {*formulas, *names.uses, *settings}) | formulas

    defaults = _of_modifiers(names, formulas, findings) | _of_settings(settings, names, formulas)
    sets = {name: _configured(item, settings, findings) for name, item in defaults.items()}
    declared = Declared(immutabledict(sets), immutabledict(formulas), immutabledict(observed))
    _check_mentions(declared, names, pdfs, findings)
    findings.raise_faults()

    declared = _with_bin_errors(declared, declaration.channels, settings, findings)
    declared = _with_pdfs(declared, declaration, pdfs, findings)
    return replace(declared, blocks=correlated_blocks(config.correlations, declared, findings))


def _in_modifiers(channels: Sequence[Channel]) -> _Names:
    names = _Names()
    seen_norms: set[str] = set()
    seen_shapes: set[str] = set()
    # pyhf numbers the components of a staterror through the channels in sorted order.
    for channel in sorted(channels, key=lambda channel: channel.name):
        for sample in channel.samples:
            template = sample.template(channel.bins)
            # One use of a normsys or histosys says all about its parameter.
            new_norms = _unseen(sample, NormSys, sample.norms.names, seen_norms)
            new_shapes = _unseen(sample, HistoSys, sample.shapes.names, seen_shapes)
            for modifier in (*sample.others, *new_norms, *new_shapes):
                if modifier.names_parameter:
                    uses = names.uses.setdefault(modifier.name, {}).setdefault(type(modifier), [])
                    uses.append(Use(modifier, channel.name, sample.name, template))
                for formula in modifier.formulas():
                    names.mentions.update(dict.fromkeys(formula.names, channel.place(sample, modifier.name)))
    return names


def _unseen(sample: Sample, kind: type[Modifier], names: Sequence[str], seen: set[str]) -> list[Modifier]:
    """The sample's modifiers of one kind whose names are new. These then count as seen."""
    if seen.issuperset(names):
        return []
    unseen = [modifier for modifier in sample.modifiers if type(modifier) is kind and modifier.name not in seen]
    seen.update(names)
    return unseen


def _of_modifiers(names: _Names, formulas: Mapping[str, Expression], findings: Findings) -> dict[str, ParameterSet]:
    sets = {}
    for name in sorted(names.uses):
        by_kind = names.uses[name]
        if name not in formulas:
            sets[name] = _defaults(name, by_kind, findings)
        elif not all(kind.takes_formula for kind in by_kind):
            kinds = " and ".join(kind.kind for kind in by_kind)
            findings.fault(f"formula {name!r}", f"it has the name of a {kinds} modifier")
    return sets


def _defaults(name: str, by_kind: UsesByKind, findings: Findings) -> ParameterSet:
    if len({kind.family or kind.kind for kind in by_kind}) > 1:
        places = (f"a {kind.kind} in {uses[0].place}" for kind, uses in by_kind.items())
        findings.fault(f"modifier {name!r}", f"one name cannot be {' and '.join(places)}")
    first_kind, uses = next(iter(by_kind.items()))
    try:
        parameter = first_kind.parameter(name, uses)
    except InputError as error:
        findings.fault(f"{first_kind.kind} {name!r}", str(error))
        parameter = first_kind.parameter(name, uses[:1])  # so that further faults can be found
    if len(by_kind) == 1:
        return parameter
    return parameter.replace(types=tuple(sorted(kind.kind for kind in by_kind)))


def _of_settings(
    settings: Mapping[str, Setting], names: _Names, formulas: Mapping[str, Expression]
) -> dict[str, ParameterSet]:
    """The parameters that no modifier declares: those that a formula uses, or that have a constraint."""
    sets = {}
    for name, setting in settings.items():
        is_needed = name in names.mentions or setting.constraint not in (None, "none")
        if is_needed and name not in names.uses and name not in formulas:
            sets[name] = alike(name, FREE, init=_centre(setting), low=-math.inf, high=math.inf)
    return sets


def _centre(setting: Setting) -> float:
    """Where its constraint holds a parameter, or else 1."""
    measured = setting.auxdata[0] if setting.auxdata else 1.0
    factor = setting.factors[0] if setting.factors else 1.0
    return measured / (factor or 1.0)  # A factor of 0 is refused with the rest of the setting.


def _configured(defaults: ParameterSet, settings: Mapping[str, Setting], findings: Findings) -> ParameterSet:
    try:
        return configured(defaults, settings.get(defaults.name))
    except InputError as error:
        findings.fault(f"parameter {defaults.name!r}", str(error))
        return defaults


def _with_bin_errors(
    declared: Declared, channels: Sequence[Channel], settings: Mapping[str, Setting], findings: Findings
) -> Declared:
    chosen = list(_with_auto_mc_stats(channels))
    if not chosen:
        return declared
    start = declared.initial_values()
    plans = {channel.name: plan_bin_errors(channel, start) for channel in chosen}
    sets = dict(declared.sets)
    for channel, plan in plans.items():
        for item in plan.parameters:
            if item.name in sets:
                findings.fault(f"channel {channel!r}", f"auto_mc_stats needs the name {item.name!r}, which is taken")
            else:
                sets[item.name] = _configured(item, settings, findings) if item.name in settings else item
    return replace(declared, sets=immutabledict(sets), bin_errors=immutabledict(plans))


def _with_auto_mc_stats(channels: Sequence[Channel]) -> Iterator[Channel]:
    """As in Combine, a negative threshold switches it off."""
    return (channel for channel in channels if channel.auto_mc_stats and channel.auto_mc_stats.threshold >= 0)


def _with_pdfs(declared: Declared, declaration: Declaration, pdfs: Sequence[PdfUse], findings: Findings) -> Declared:
    if not pdfs:
        return declared
    for use in pdfs:
        for name in use.observables:
            if name in declared.sets or name in declared.formulas:
                findings.fault(use.place, f"{name!r} is both an observable and a parameter")
    sets = {**declared.sets, **with_ranges_held(pdfs, declared), **choice_indices(pdfs, declared, findings)}
    event_pdfs = [use for channel in declaration.unbinned for use in channel.pdf_uses()]
    of_events, _ = declared.behind(name for use in event_pdfs for name in use.parameters)
    return replace(declared, sets=immutabledict(sets), of_events=tuple(of_events))


def _check_pdf_formulas(pdfs: Sequence[PdfUse], findings: Findings) -> None:
    for use in pdfs:
        try:
            _ = use.pdf.names
        except InputError as error:
            findings.fault(use.place, str(error))


def _check_observed(
    observed: Mapping[str, frozenset[str]], names: _Names, pdfs: Sequence[PdfUse], findings: Findings
) -> None:
    """A formula of an observable has a value only inside a pdf of that observable."""
    for name in sorted(observed):
        if name in names.uses or name in names.mentions:
            cause = f"it depends on the observable {min(observed[name])!r}, so only a pdf can use it"
            findings.fault(f"formula {name!r}", cause)
    for use in pdfs:
        for name in use.parameters:
            if foreign := observed.get(name, frozenset()).difference(use.observables):
                cause = f"the formula {name!r} uses {min(foreign)!r}, which is not an observable here"
                findings.fault(use.place, cause)


def _check_mentions(declared: Declared, names: _Names, pdfs: Sequence[PdfUse], findings: Findings) -> None:
    for name in declared.sets:
        base, bracket, _ = name.rpartition("[")
        if bracket and base in declared.sets and name in declared.sets[base].labels:
            findings.fault(f"modifier {name!r}", f"it has the name of a bin of {base!r}")
    for name, place in names.mentions.items():
        if name not in declared.formulas and name not in declared.components:
            hint = suggest(name, [*declared.formulas, *declared.components]) or "; list it in the measurement"
            if use := next((use for use in pdfs if use.place == place), None):
                known = f"neither a parameter nor an observable here ({listing(use.observables)})"
                findings.fault(use.place_of(name), f"it uses {name!r}, which is {known}{hint}")
            else:
                findings.fault(place, f"the formula uses {name!r}, which is not a parameter{hint}")
