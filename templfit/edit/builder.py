"""From histograms to a workspace."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from templfit.base import jsontext
from templfit.base.arguments import check_methods
from templfit.base.arrays import Array
from templfit.base.errors import Findings, InputError, announce, choose, located
from templfit.base.jsontext import Document
from templfit.base.kinds import Count
from templfit.base.lists import as_list
from templfit.edit.editing import matching
from templfit.edit.histograms import Histogram, Rebin, from_any, rebinned, smoothed, without_flow
from templfit.model.declaration import TEMPLFIT_VERSION
from templfit.model.declared_model import DeclaredModel

_OVERFLOWS = ("fold", "drop")


@dataclass
class _Channel:
    spec: Document
    rebin: Rebin
    overflow: str | None
    shape: tuple[int, ...] = ()
    edges: list[Array] = field(default_factory=list)
    categories: Sequence[Any] = ()
    counts: Array | None = None
    samples: dict[str, Document] = field(default_factory=dict)


@check_methods
class Builder:
    """Collects channels, samples and systematics. ``templfit.Builder`` is this, with a workspace as its product."""

    def __init__(
        self, *, poi: str | list[str] = "mu", overflow: str | None = None, source: str = "the builder"
    ) -> None:
        self._poi = poi
        self._overflow = overflow and choose("overflow", overflow, _OVERFLOWS)
        self._source = source
        self._channels: dict[str, _Channel] = {}
        self._settings: list[Document] = []
        self._findings = Findings(source)

    def _at(self, *places: str) -> AbstractContextManager[None]:
        return located(f"{self._source}: {_place(*places)}")

    def add_channel(
        self,
        name: str,
        data: Any = None,
        *,
        rebin: Rebin = None,
        overflow: str | None = None,
        label: str = "",
        axis_label: str = "",
        unit: str = "",
    ) -> None:
        """``rebin`` is a factor or a list of edges. Without ``data``, the sum of the samples stands in."""
        with self._at(name):
            if name in self._channels:
                raise InputError("it was added before")
            chosen = overflow or self._overflow
            spec = {"name": name, "label": label, "axis": {"label": axis_label, "unit": unit}}
            channel = _Channel(spec, rebin, chosen and choose("overflow", chosen, _OVERFLOWS))
            channel.counts = None if data is None else self._template(channel, data)[0]
            self._channels[name] = channel

    def _template(self, channel: _Channel, source: Any) -> tuple[Array, Array | None, Histogram]:
        histogram = rebinned(from_any(source), channel.rebin)
        channel.shape, channel.edges = channel.shape or histogram.values.shape, channel.edges or histogram.edges
        same_edges = histogram.values.shape == channel.shape and all(
            np.allclose(a, b, 1e-6, 0) for a, b in zip(histogram.edges, channel.edges, strict=False)
        )
        channel.categories = channel.categories or histogram.categories
        if histogram.categories and (histogram.categories != channel.categories or channel.overflow == "fold"):
            raise InputError(
                "categories must be in the same order in all histograms of a channel, and cannot be folded"
            )
        if not same_edges:
            raise InputError("the histogram's bins are not those of the channel's other histograms")
        channel.spec["labels"] = channel.spec.get("labels") or (histogram.labels if any(histogram.labels) else None)
        variances = (
            None if histogram.variances is None else without_flow(histogram.variances, channel.overflow or "drop")
        )
        return without_flow(histogram.values, channel.overflow), variances, histogram

    def _channel(self, name: str) -> _Channel:
        return self._channels[choose("channel", name, self._channels)]

    def add_sample(
        self,
        channel: str,
        name: str,
        histogram: Any,
        *,
        normfactors: Iterable[str] = (),
        mc_stats: bool = True,
        variances: Any = None,
        label: str = "",
        group: str = "",
    ) -> None:
        """With ``mc_stats``, the variances enter the channel's staterror: one gamma for each bin."""
        with self._at(channel, name):
            target = self._channel(channel)
            if name in target.samples:
                raise InputError("it was added before")
            values, known, full = self._template(target, histogram)
            known = known if variances is None else self._template(target, variances)[0]
            factors = as_list(normfactors)
            modifiers: list[Document] = [{"name": factor, "type": "normfactor", "data": None} for factor in factors]
            if mc_stats and known is not None:
                modifiers.append({"name": f"staterror_{channel}", "type": "staterror", "data": np.sqrt(np.abs(known))})
            elif mc_stats and full.edges:
                self._findings.oddity(
                    "a histogram has no variances, so no MC statistics; pass variances=", _place(channel, name)
                )
            extras = {"label": label, "group": group}
            target.samples[name] = {
                "name": name,
                "data": values,
                "modifiers": modifiers,
                **{k: v for k, v in extras.items() if v},
            }

    def add_modifier(
        self,
        name: str,
        kind: str,
        data: Any = None,
        *,
        channels: Iterable[str] = "*",
        samples: Iterable[str] = "*",
        **keys: Any,
    ) -> None:
        """Any modifier of the JSON format, on the samples added so far that match the names or patterns."""
        chosen = matching(channels, self._channels, "channel", self._source)
        found = [
            sample for key, channel in self._channels.items() if key in chosen for sample in channel.samples.values()
        ]
        names = matching(samples, (sample["name"] for sample in found), "sample", self._source)
        for sample in (sample for sample in found if sample["name"] in names):
            sample["modifiers"].append({"name": name, "type": kind, "data": data, **keys})

    def add_normsys(self, name: str, hi: float, lo: float | None = None, **where: Any) -> None:
        """Factors at +1 and -1 sigma; ``lo`` is 1 / ``hi`` unless given. ``where`` is as in ``add_modifier``."""
        self.add_modifier(name, "normsys", {"hi": hi, "lo": 1 / hi if lo is None and hi else lo}, **where)

    def add_variation(
        self,
        channel: str,
        sample: str,
        name: str,
        up: Any,
        down: Any = None,
        *,
        symmetrise: bool = False,
        smooth: Count = 0,
        split: bool = True,
    ) -> None:
        """Templates at +1 and -1 sigma.

        ``symmetrise`` takes half their difference, or mirrors ``up`` if there is no ``down``. ``smooth`` is a number
        of passes. ``split`` makes a normsys of the yield effect and a histosys of the rest, sharing one parameter.
        """
        with self._at(channel, sample, name):
            target = self._channel(channel)
            spec = target.samples[choose("sample", sample, target.samples)]
            if down is None and not symmetrise:
                raise InputError("there is no down template; give one, or set symmetrise to mirror the up template")
            if smooth and len(target.shape) > 1:
                raise InputError("only a histogram with one axis can be smoothed")
            nominal, hi = spec["data"], self._template(target, up)[0]
            lo = 2 * nominal - hi if down is None else self._template(target, down)[0]
            hi, lo = (smoothed(side, nominal, smooth) for side in (hi, lo))
            hi, lo = (nominal + (hi - lo) / 2, nominal - (hi - lo) / 2) if symmetrise else (hi, lo)
            if split and min(hi.sum() * nominal.sum(), lo.sum() * nominal.sum()) > 0:
                factors = {"hi": hi.sum() / nominal.sum(), "lo": lo.sum() / nominal.sum()}
                spec["modifiers"].append({"name": name, "type": "normsys", "data": factors})
                hi, lo = hi / factors["hi"], lo / factors["lo"]
                if len(nominal) == 1:
                    return
            elif split:
                self._findings.oddity(
                    "a variation or its nominal sums to 0 or less, so it is not split", _place(channel, sample, name)
                )
            spec["modifiers"].append({"name": name, "type": "histosys", "data": {"hi_data": hi, "lo_data": lo}})

    def set_parameter(self, name: str, **setting: Any) -> None:
        """An entry of the measurement's parameters, such as ``bounds=[[0, 50]]`` or ``fixed=True``."""
        self._settings.append({"name": name, **setting})

    def declared_model(self) -> DeclaredModel:
        channels, observations, blind = [], [], Findings(self._source)
        for name, channel in self._channels.items():
            labels = channel.spec.get("labels") or [""] * len(channel.edges)
            axes = [
                {"edges": edges, "label": label, **{k: v for k, v in channel.spec["axis"].items() if v}}
                for edges, label in zip(channel.edges, labels, strict=False)
            ]
            extras = {
                "label": channel.spec["label"],
                "axes": [{k: v for k, v in axis.items() if len(v)} for axis in axes],
            }
            channels.append(
                {"name": name, "samples": list(channel.samples.values()), **{k: v for k, v in extras.items() if v}}
            )
            if channel.counts is None:
                blind.oddity("a channel has no data, so the sum of its samples stands in", repr(name))
            expected = np.sum([sample["data"] for sample in channel.samples.values()], axis=0)
            observations.append({"name": name, "data": expected if channel.counts is None else channel.counts})
        measurement = {"name": "measurement", "config": {"poi": self._poi, "parameters": self._settings}}
        document = {
            "channels": channels,
            "observations": observations,
            "measurements": [measurement],
            "version": TEMPLFIT_VERSION,
        }
        built = DeclaredModel.from_json(jsontext.private_copy(document, self._source), self._source)
        built = built.with_warnings(self._findings.warnings() + blind.warnings())
        announce(built.warnings)
        return built


def _place(*names: str) -> str:
    return ", ".join(f"{what} {name!r}" for what, name in zip(("channel", "sample", "variation"), names, strict=False))
