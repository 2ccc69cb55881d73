"""A physics lint: things that are allowed in a workspace but are often mistakes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import counted, listing
from templfit.base.jsontext import JsonLike
from templfit.base.tables import Printable, Table
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.effects import Factor, FormulaFactors, NormVariations, ShapeVariations
from templfit.model.modifiers import HistoSys, NormSys
from templfit.model.samples import Sample
from templfit.model.signals import dependents, is_signal

_HUGE = 2.0  # a factor on the yield, either way
_NEGLIGIBLE = 1e-3  # of the yield
_UNSEEN = 0.1  # of a bin's statistical error; a fit hardly feels a smaller shift
_THIN = 3.0  # background events
_SHOWN = 5  # groups of one kind
_MOST_NAMED = 2  # samples or channels of a group
# These can spoil a result. The other kinds are common in sound models.
GRAVE_KINDS = ("negative bin", "signal without background", "empty bin", "unused setting")
# These are mostly noise of the simulation, and need no action while they are small.
MILD_KINDS = ("identical variations", "one-sided variation")
_KINDS_IN_ORDER = (
    *GRAVE_KINDS,
    "huge variation",
    "negative variation",
    "thin bin",
    *MILD_KINDS,
)


class Finding(NamedTuple):
    kind: str
    place: str
    detail: str


class _Origin(NamedTuple):
    """What a finding is about. Each part may be empty."""

    channel: str = ""
    sample: str = ""
    modifier: str = ""
    size: float = 0.0  # of a variation: the sum of its shifts, in events
    is_harmless: bool = False


class _Located(NamedTuple):
    finding: Finding
    origin: _Origin


class FindingGroup(NamedTuple):
    """The findings of one kind about one modifier, or else about one sample, or else in one channel."""

    kind: str
    findings: tuple[Finding, ...]  # the largest variation first
    place: str
    is_harmless: bool = False  # a mild kind, with shifts far below the statistical errors


@dataclass(frozen=True, repr=False)
class CheckResult(Printable):
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]
    groups: tuple[FindingGroup, ...] = ()  # by kind, the gravest first; within a kind, by their largest variation

    def to_dict(self) -> dict[str, JsonLike]:
        counts = dict(Counter(item.kind for item in self.findings))
        return {
            "counts": counts,
            "findings": [item._asdict() for item in self.findings],
            "warnings": list(self.warnings),
        }

    def tables_by_kind(self, most: int) -> Iterator[Table]:
        """One for each kind of finding, with a row for each of its first ``most`` groups.

        Those that need no action share the last row.
        """
        for kind in dict.fromkeys(group.kind for group in self.groups):
            groups = [group for group in self.groups if group.kind == kind]
            title = f"{kind}: {sum(len(group.findings) for group in groups)}"
            harmless = [group for group in groups if group.is_harmless]
            groups = [group for group in groups if not group.is_harmless]
            if len(groups) > most:
                title += f" (the first {most} of {len(groups)} groups; templfit check --json has all)"
            rows = [(group.place, len(group.findings), group.findings[0].detail) for group in groups[:most]]
            if harmless:
                cases = sum(len(group.findings) for group in harmless)
                verdict = f"no action needed: no bin moves by {_UNSEEN:.0%} of its statistical error"
                place = harmless[0].place if len(harmless) == 1 else counted(len(harmless), "modifier")
                rows.append((place, cases, verdict))
            yield Table(title, ["where", "cases", "worst case"], rows)

    def tables(self) -> Iterator[Table]:
        if not self.findings:
            yield Table("Nothing found", [], [])
        yield from self.tables_by_kind(_SHOWN)


class _Symptom(NamedTuple):
    kind: str
    found: Array  # for each bin
    detail: str


class _VariationSymptom(NamedTuple):
    kind: str
    found: Array  # for each variation
    detail: str
    badness: Array  # [variations, bins]; the worst bin is quoted


def check(workspace: DeclaredModel) -> CheckResult:
    """Look for suspicious variations, bins and settings. Nothing is fitted.

    >>> workspace = templfit.load("examples/search.json")
    >>> findings = templfit.check(workspace).findings
    """
    located = [
        _Located(Finding("unused setting", f"parameter {name!r}", "no modifier has this name"), _Origin(modifier=name))
        for name in workspace.unused_settings()
    ]
    signals = dependents(workspace, workspace.pois)
    with np.errstate(all="ignore"):
        starts = workspace.declared.initial_values()
    for channel in workspace.channels:
        signal, background = _signal_and_background(channel, signals, starts)
        located += _in_bins(channel, signal, background)
        unseen = _UNSEEN * np.sqrt(np.maximum(background, 0))
        for sample in channel.samples:
            located += _in_variations(channel, sample, unseen)
    return CheckResult(tuple(item.finding for item in located), workspace.warnings, _grouped(located))


def _grouped(located: Iterable[_Located]) -> tuple[FindingGroup, ...]:
    def rank(item: _Located) -> tuple[int, float]:
        return _KINDS_IN_ORDER.index(item.finding.kind), -item.origin.size

    members: dict[tuple[str, _Origin], list[_Located]] = defaultdict(list)
    for item in sorted(located, key=rank):
        members[item.finding.kind, _subject(item.origin)].append(item)
    return tuple(
        FindingGroup(
            kind,
            tuple(item.finding for item in items),
            _common_place(items),
            is_harmless=all(item.origin.is_harmless for item in items),
        )
        for (kind, _), items in members.items()
    )


def _subject(origin: _Origin) -> _Origin:
    """The part that a user would repair, wherever it occurs."""
    if origin.modifier:
        return _Origin(modifier=origin.modifier)
    return _Origin(sample=origin.sample) if origin.sample else origin


def _common_place(items: Sequence[_Located]) -> str:
    if len(items) == 1:
        return items[0].finding.place
    parts = [
        _counted("channel", (item.origin.channel for item in items)),
        _counted("sample", (item.origin.sample for item in items)),
        _counted("modifier", (item.origin.modifier for item in items)),
    ]
    return ", ".join(part for part in parts if part)


def _counted(noun: str, names: Iterable[str]) -> str:
    distinct = [repr(name) for name in dict.fromkeys(names) if name]
    if len(distinct) > _MOST_NAMED:
        return f"{len(distinct)} {noun}s"
    if len(distinct) > 1:
        return f"{noun}s {' and '.join(distinct)}"
    return f"{noun} {distinct[0]}" if distinct else ""


def _signal_and_background(channel: Channel, signals: Set[str], starts: Mapping[str, float]) -> tuple[Array, Array]:
    """NaN in a channel with a pdf, since only a compiled model shares its yield out."""
    if any(sample.pdf is not None for sample in channel.samples):
        unknown = np.full(channel.bins, np.nan)
        return unknown, unknown
    signal = np.zeros(channel.bins)
    background = np.zeros(channel.bins)
    for sample in channel.samples:
        if is_signal(sample, signals):  # A POI may start at 0.
            signal += sample.nominal
        else:
            background += _scaled(sample, channel.bins, starts)
    return signal, background


def _in_bins(channel: Channel, signal: Array, background: Array) -> Iterator[_Located]:
    for symptom in _bin_symptoms(signal, background):
        if symptom.found.any():
            place = f"channel {channel.name!r}, {_bin_list(symptom.found)}"
            yield _Located(Finding(symptom.kind, place, symptom.detail), _Origin(channel.name))
    for sample in channel.samples:
        negative = sample.nominal < 0
        if negative.any():
            place = f"{channel.place(sample)}, {_bin_list(negative)}"
            yield _Located(Finding("negative bin", place, "the yield is negative"), _Origin(channel.name, sample.name))


@np.errstate(all="ignore")
def _scaled(sample: Sample, bins: int, starts: Mapping[str, float]) -> Array:
    """The template times its factors. A background from data often has all its yield in these."""
    yields = sample.nominal
    for effect in sample.effects(bins):
        match effect:
            case Factor(name):
                yields = yields * starts[name]
            case FormulaFactors(formulas):
                yields = yields * np.array([formula.evaluate(starts) for formula in formulas])
    return yields


def _bin_symptoms(signal: Array, background: Array) -> Iterator[_Symptom]:
    has_signal = signal > 0
    is_thin = (background > 0) & (background < _THIN)
    yield _Symptom("empty bin", (signal == 0) & (background == 0), "no sample has a yield")
    yield _Symptom("negative bin", signal + background < 0, "the total yield is negative")
    yield _Symptom(
        "signal without background", has_signal & (background <= 0), "one event would be a certain discovery"
    )
    yield _Symptom("thin bin", has_signal & is_thin, f"under {_THIN:g} background events")


def _bin_list(chosen: Array) -> str:
    return "bin " + listing([str(position) for position in np.flatnonzero(chosen)])


class _Varied:
    """Up and down templates ``[variations, bins]``, with their shifts as fractions of the whole nominal."""

    def __init__(self, hi: Array, lo: Array, nominal: Array) -> None:
        self.hi = hi
        self.lo = lo
        self.nominal = nominal
        self.size = np.abs(nominal).sum()
        self.up = (hi - nominal) / self.size
        self.down = (lo - nominal) / self.size
        self.shifts = np.maximum(np.abs(self.up), np.abs(self.down))
        self.reach = np.maximum(np.abs(self.up).sum(axis=1), np.abs(self.down).sum(axis=1))

    def symptoms(self) -> Iterator[_VariationSymptom]:
        matters = self.reach > _NEGLIGIBLE
        identical = (self.hi == self.lo).all(axis=1)
        yield _VariationSymptom("identical variations", matters & identical, "up and down are the same", self.shifts)

        alignment = self.up * self.down
        one_sided = matters & ~identical & (alignment.sum(axis=1) >= 0)
        detail = "up and down do not lie on opposite sides"
        yield _VariationSymptom("one-sided variation", one_sided, detail, np.where(alignment >= 0, self.shifts, 0))

        ratios = np.abs([self.hi, self.lo]).sum(axis=2) / self.size
        huge = (ratios.max(axis=0) > _HUGE) | (ratios.min(axis=0) < 1 / _HUGE)
        yield _VariationSymptom("huge variation", huge, "the yield more than doubles or halves", self.shifts)

        depths = np.where(self.nominal >= 0, -np.minimum(self.hi, self.lo), 0)
        yield _VariationSymptom("negative variation", depths.max(axis=1) > 0, "a yield becomes negative", depths)

    def quoted(self, rows: Array, badness: Array) -> list[str]:
        """The shifts of these variations. Those of a shape are given in its worst bin too."""
        sums = zip(self.up[rows].sum(axis=1).tolist(), self.down[rows].sum(axis=1).tolist(), strict=True)
        totals = [f"totals {up:+z.1%}, {down:+z.1%}" for up, down in sums]
        if len(self.nominal) == 1:
            return totals
        worst = zip(rows.tolist(), badness[rows].argmax(axis=1).tolist(), totals, strict=True)
        return [f"bin {position}: {self._in_bin(row, position)}; {total}" for row, position, total in worst]

    def _in_bin(self, row: int, position: int) -> str:
        nominal = float(self.nominal[position])
        up = float(self.hi[row, position]) - nominal
        down = float(self.lo[row, position]) - nominal
        if nominal <= 0:
            return f"{up:+z.3g}, {down:+z.3g} events"
        return f"{up / nominal:+z.1%}, {down / nominal:+z.1%}"


def _in_variations(channel: Channel, sample: Sample, unseen: Array) -> Iterator[_Located]:
    """Of every modifier whose effect is a variation. In each bin, a shift of ``unseen`` events does no harm."""
    template = sample.template(channel.bins)
    kinds = [NormSys.kind, HistoSys.kind, *(modifier.kind for modifier in sample.others)]
    for kind, effect in zip(kinds, sample.effects(channel.bins), strict=True):
        match effect:
            case NormVariations(names, hi, lo) if names:
                varied = _Varied(hi[:, None], lo[:, None], np.ones(1))
                in_events = varied.shifts * np.abs(template.nominal)
            case ShapeVariations(names, hi, lo) if names and template.nominal.any():
                varied = _Varied(hi, lo, template.nominal)
                in_events = varied.shifts * varied.size
            case _:
                continue
        sizes = (varied.reach * np.abs(template.nominal).sum()).tolist()
        is_unseen = (in_events <= unseen).all(axis=1).tolist()
        for symptom in varied.symptoms():
            rows = symptom.found.nonzero()[0]
            if not rows.size:
                continue
            for row, shifts in zip(rows.tolist(), varied.quoted(rows, symptom.badness), strict=True):
                detail = f"{kind}: {symptom.detail} ({shifts})"
                finding = Finding(symptom.kind, channel.place(sample, names[row]), detail)
                is_harmless = is_unseen[row] and symptom.kind in MILD_KINDS
                yield _Located(finding, _Origin(channel.name, sample.name, names[row], sizes[row], is_harmless))
