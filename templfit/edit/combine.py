"""Joining workspaces into one, in which equal names are one parameter."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from templfit.base.errors import Findings, choose, suggest
from templfit.edit.combined_settings import merged_settings
from templfit.edit.editing import AnyChannel, NamedPart, overlaid, with_channels
from templfit.edit.figures import combined_figures
from templfit.edit.pdf_functions import separate_pdf_functions
from templfit.edit.rename import Renamer
from templfit.edit.similar_names import near_misses
from templfit.expression import parse
from templfit.model.channels import Channel
from templfit.model.declaration import TEMPLFIT_VERSION, Declaration, NamedFormula
from templfit.model.declared_model import DeclaredModel
from templfit.model.measurements import Config, Correlation, Measurement, Setting
from templfit.model.parts import UNLISTED

JOINS = ("none", "outer", "left outer", "right outer")
SOURCE = "the combination"
_MOST_POIS_NAMED = 8

Owners = Mapping[str, list[int]]  # for each parameter, the positions of the inputs that have it


@dataclass(frozen=True)
class Additions:
    """What a combination states beyond its inputs. It overrides them."""

    formulas: Mapping[str, str] = field(default_factory=dict)
    settings: Sequence[Setting] = ()
    correlations: Sequence[Correlation] = ()
    pois: Sequence[str] = ()


class Joined(NamedTuple):
    model: DeclaredModel
    correlated: Owners  # of the parameters that several inputs have


def join_workspaces(parts: Sequence[DeclaredModel], join: str, merge_channels: bool, added: Additions) -> Joined:
    findings = Findings(SOURCE)
    merger = _Merger(choose("join", join, JOINS), merge_channels, findings)
    in_added = (name for text in added.formulas.values() for name in parse(text).names)
    parts = separate_pdf_functions(parts, {*added.formulas, *added.pois, *in_added}, findings)
    parts = _separate_mc_statistics(parts)
    owners = _owners(parts)
    ranked = parts[::-1] if join == "right outer" else parts

    channels = merger.channels(ranked)
    findings.raise_faults()
    listed = [item for part in ranked for item in part.declaration.observations if item.name in channels]
    observations = merger.by_name(listed, "observation")

    formulas = merger.by_name((formula for part in ranked for formula in part.declaration.formulas), "formula")
    formulas |= {name: NamedFormula(name=name, expression=text) for name, text in added.formulas.items()}
    settings = merged_settings(ranked, added.settings, merger.is_strict, findings)
    settings = {name: setting for name, setting in settings.items() if name not in formulas}
    pois = added.pois or sorted({poi for part in parts for poi in part.pois if poi not in formulas})
    _check_formulas(formulas, added.formulas, owners, findings)
    if added.formulas:
        new_pois = [name for name in pois if name not in owners and name not in formulas]
        settings |= {name: _as_new_poi(settings.get(name, Setting(name=name))) for name in new_pois}
    else:
        _check_pois(added.pois, parts, owners, findings)
    findings.raise_faults()

    blocks = [block for part in ranked for block in part.chosen.config.correlations] + list(added.correlations)
    config = Config(
        poi=tuple(pois) if len(pois) > 1 else "".join(pois),
        parameters=tuple(settings.values()),
        correlations=tuple(dict.fromkeys(blocks)) or UNLISTED,
    )
    declaration = Declaration(
        channels=(),
        observations=tuple(observations.values()),
        formulas=tuple(formulas.values()) or UNLISTED,
        groups=_groups(parts, formulas) or None,
        figures=combined_figures(ranked, findings),
        measurements=(Measurement(name=_measurement_name(parts), config=config),),
        version=TEMPLFIT_VERSION,
    )
    model = DeclaredModel.from_parts(with_channels(declaration, list(channels.values())), SOURCE, parents=parts)

    deliberate = {name for block in blocks for name in block.parameters}.union(formulas)
    for first, second in near_misses({name: places for name, places in owners.items() if name not in deliberate}):
        findings.oddity("similar names are separate parameters", f"{first!r} and {second!r}")
    pois_differ = len({part.pois for part in parts if part.pois}) > 1
    if pois_differ and len(pois) > 1 and not added.pois:
        named = ", ".join(pois[:_MOST_POIS_NAMED])
        findings.oddity("the inputs have different POIs, which stay separate unless renamed", named)
    correlated = {name: owners[name] for name in sorted(owners) if len(owners[name]) > 1}
    return Joined(model.with_warnings(findings.warnings()), correlated)


def _blinded(first: Channel, second: Channel) -> bool | tuple[int, ...] | None:
    """What either of them blinds."""
    if first.blinded is True or second.blinded is True:
        return True
    return tuple(sorted({*(first.blinded or ()), *(second.blinded or ())})) or None


class _Merger:
    """Joins the things of equal name. The inputs come in the order of their rank."""

    def __init__(self, join: str, merge_channels: bool, findings: Findings) -> None:
        if merge_channels and join == "none":
            findings.fault("", "merging channels needs a join other than 'none'")
        self.is_strict = join in ("none", "outer")  # Otherwise the earlier input wins a conflict.
        self._allows_equal_channels = join != "none"
        self._merges_samples = merge_channels and join != "none"
        self._findings = findings

    def by_name(self, items: Iterable[NamedPart], what: str) -> dict[str, NamedPart]:
        merged: dict[str, NamedPart] = {}
        for item in items:
            earlier = merged.setdefault(item.name, item)
            if self.is_strict and earlier != item:
                self._findings.fault(f"{what} {item.name!r}", "the inputs define it differently; rename one")
        return merged

    def channels(self, parts: Sequence[DeclaredModel]) -> dict[str, AnyChannel]:
        merged: dict[str, AnyChannel] = {}
        for part in parts:
            for channel in part.all_channels:
                earlier = merged.get(channel.name)
                merged[channel.name] = channel if earlier is None else self._united(earlier, channel, part.source)
        return merged

    def _united(self, earlier: AnyChannel, later: AnyChannel, later_source: str) -> AnyChannel:
        place = f"channel {earlier.name!r}"
        if self._merges_samples and isinstance(earlier, Channel) and isinstance(later, Channel):
            samples = self.by_name([*earlier.samples, *later.samples], f"{place}, sample")
            return overlaid(later, earlier).replace(samples=tuple(samples.values()), blinded=_blinded(earlier, later))
        if not self._allows_equal_channels or (self.is_strict and earlier != later):
            self._findings.fault(place, f"it is also in {later_source}; give the inputs channel prefixes")
        return earlier


def _separate_mc_statistics(parts: Sequence[DeclaredModel]) -> list[DeclaredModel]:
    """A staterror or shapesys name that inputs use for different channels gets the name of its channel."""
    channel_sets: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for part in parts:
        for name, parameter in part.declared.sets.items():
            if parameter.offsets:
                channel_sets[name].add(tuple(parameter.offsets))
    separated = []
    for part in parts:
        new_names = {
            name: f"{name}_{min(parameter.offsets)}"
            for name, parameter in part.declared.sets.items()
            if parameter.offsets and len(channel_sets[name]) > 1
        }
        separated.append(Renamer(part, parameters=new_names).apply() if new_names else part)
    return separated


def _owners(parts: Sequence[DeclaredModel]) -> Owners:
    owners: dict[str, list[int]] = {}
    for position, part in enumerate(parts):
        for name in part.declared.sets:
            owners.setdefault(name, []).append(position)
    return owners


def _check_formulas(
    formulas: Mapping[str, NamedFormula], added: Container[str], owners: Owners, findings: Findings
) -> None:
    """An added formula must be of some use, and that of an input must not take over another input's parameter."""
    for name in formulas:
        if name not in added and name in owners:
            findings.fault(f"parameter {name!r}", "it is a formula in another input; rename one")
        elif name in added and name not in owners and not _is_used(name, formulas.values()):
            findings.fault(f"formula {name!r}", f"no input has a parameter of this name{suggest(name, owners)}")


def _is_used(name: str, formulas: Iterable[NamedFormula]) -> bool:
    return any(name in parse(formula.expression).names for formula in formulas)


def _check_pois(pois: Iterable[str], parts: Sequence[DeclaredModel], owners: Owners, findings: Findings) -> None:
    for name in pois:
        parameter = name.partition("[")[0]
        if parameter not in owners and not any(name in part.pois for part in parts):
            findings.fault(f"the POI {name!r}", f"no input has it{suggest(name, owners)}")


def _as_new_poi(stated: Setting) -> Setting:
    """A POI that only the added formulas use is like a normfactor, as far as nothing else is stated."""
    defaults = Setting(name=stated.name, inits=(1.0,), bounds=((0.0, 10.0),), open_above=stated.bounds is None)
    return overlaid(defaults, stated)


def _groups(parts: Sequence[DeclaredModel], formulas: Container[str]) -> dict[str, tuple[str, ...]]:
    groups: dict[str, set[str]] = {}
    for part in parts:
        for name, members in part.groups.items():
            groups.setdefault(name, set()).update(member for member in members if member not in formulas)
    return {name: tuple(sorted(groups[name])) for name in sorted(groups)}


def _measurement_name(parts: Sequence[DeclaredModel]) -> str:
    names = {part.measurement for part in parts}
    return names.pop() if len(names) == 1 else "combination"
