"""A physics lint: things that are allowed in a workspace but are often mistakes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import listing
from templfit.base.jsontext import Document
from templfit.base.tables import Printable, Table
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.samples import Sample
from templfit.model.signals import dependents, is_signal

_HUGE = 2.0  # a factor on the yield, either way
_NEGLIGIBLE = 1e-3  # of the yield
_THIN = 3.0  # background events
_SHOWN = 5


class Finding(NamedTuple):
    kind: str
    place: str
    detail: str


@dataclass(frozen=True, repr=False)
class CheckResult(Printable):
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> Document:
        counts = dict(Counter(item.kind for item in self.findings))
        return {
            "counts": counts,
            "findings": [item._asdict() for item in self.findings],
            "warnings": list(self.warnings),
        }

    def tables(self) -> Iterator[Table]:
        if not self.findings:
            yield Table("Nothing found", [], [])
        for kind, count in Counter(item.kind for item in self.findings).items():
            rows = [item[1:] for item in self.findings if item.kind == kind][:_SHOWN]
            yield Table(
                f"{kind}: {count}" + f" (the first {_SHOWN}; --json has all)" * (count > _SHOWN),
                ["where", "what"],
                rows,
            )


def check(workspace: DeclaredModel) -> CheckResult:
    """Look for suspicious variations, bins and settings. Nothing is fitted.

    >>> workspace = templfit.load("examples/search.json")
    >>> findings = templfit.check(workspace).findings
    """
    findings = [
        Finding("unused setting", f"parameter {name!r}", "no modifier has this name")
        for name in workspace.unused_settings()
    ]
    signals = dependents(workspace, workspace.pois)
    for channel in workspace.channels:
        findings += _bins(channel, signals)
        for sample in channel.samples:
            findings += _variations(channel, sample)
    return CheckResult(tuple(findings), workspace.warnings)


def _bin_list(chosen: Array) -> str:
    return "bin " + listing([str(k) for k in np.flatnonzero(chosen)])


def _bins(channel: Channel, signals: set[str]) -> Iterator[Finding]:
    place, zero = f"channel {channel.name!r}", np.zeros(channel.bins)
    signal = sum((s.template(channel.bins).nominal for s in channel.samples if is_signal(s, signals)), zero)
    background = sum((s.template(channel.bins).nominal for s in channel.samples if not is_signal(s, signals)), zero)
    for kind, chosen, detail in (
        ("empty bin", (signal == 0) & (background == 0), "no sample has a yield"),
        ("negative bin", signal + background < 0, "the total yield is negative"),
        ("signal without background", (signal > 0) & (background <= 0), "one event would be a certain discovery"),
        ("thin bin", (signal > 0) & (background > 0) & (background < _THIN), f"under {_THIN:g} background events"),
    ):
        if chosen.any():
            yield Finding(kind, f"{place}, {_bin_list(chosen)}", detail)
    for sample in channel.samples:
        if (negative := sample.nominal < 0).any():
            yield Finding("negative bin", f"{channel.place(sample)}, {_bin_list(negative)}", "the yield is negative")


def _variations(channel: Channel, sample: Sample) -> Iterator[Finding]:
    size = np.abs(sample.nominal).sum()
    for kind, variations, nominal in (
        ("normsys", sample.norms, np.ones(1)),
        ("histosys", sample.shapes, sample.nominal),
    ):
        total = size if kind == "histosys" else 1.0
        if not variations.names or not total:
            continue
        hi, lo = (side.reshape(len(side), -1) for side in (variations.hi, variations.lo))
        up, down = (hi - nominal) / total, (lo - nominal) / total
        reach = np.stack([np.abs(up).sum(axis=1), np.abs(down).sum(axis=1)])
        real, sums = reach.max(axis=0) > _NEGLIGIBLE, np.abs(np.stack([hi, lo])).sum(axis=2) / total
        identical = real & (hi == lo).all(axis=1)
        for label, chosen, detail in (
            ("identical variations", identical, "up and down are the same"),
            (
                "one-sided variation",
                real & ~identical & ((up * down).sum(axis=1) >= 0),
                "up and down do not lie on opposite sides",
            ),
            (
                "huge variation",
                (sums.max(axis=0) > _HUGE) | (sums.min(axis=0) < 1 / _HUGE),
                "the yield more than doubles or halves",
            ),
            ("negative variation", ((np.minimum(hi, lo) < 0) & (nominal >= 0)).any(axis=1), "a yield becomes negative"),
        ):
            for k in np.flatnonzero(chosen):
                sizes = f"{kind}: {detail} (totals {up[k].sum():+.1%}, {down[k].sum():+.1%})"
                yield Finding(label, channel.place(sample, variations.names[k]), sizes)
