"""The layers of a stack: which samples they hold, their colours and their order."""

import math
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.colors import is_color_like, to_hex, to_rgb

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose
from templfit.infer.yields import BACKGROUND, ChannelYields, YieldRow, YieldsResult
from templfit.model.figures import Figures
from templfit.plot.canvas import Canvas
from templfit.plot.styles import COLOURS, RED

_OTHERS = "other samples"
_MOST_SIGNALS_ON_TOP = 3
_ALIKE = 0.42  # A colour nearer than this to a chosen one, in RGB, is used last. Red is 0.40 from our dark orange.


class SignalNote(NamedTuple):
    """What the legend adds to the name of a signal."""

    if_drawn: str
    if_empty: str


def sum_row(channel: ChannelYields, name: str) -> YieldRow:
    return next(row for row in channel["rows"] if row["kind"] == "sum" and row["name"] == name)


def check_layer_names(result: YieldsResult, names: Sequence[str]) -> None:
    known = {row["name"] for channel in result.channels for row in channel["rows"] if row["kind"] != "sum"}
    for name in names:
        if name != _OTHERS:  # The merged layer takes a colour too, but most figures have none.
            choose("sample or group", name, sorted(known))


def signal_samples(result: YieldsResult) -> set[str]:
    """A channel without any background does not tell."""
    signals: set[str] = set()
    for channel in result.channels:
        if backgrounds := sum_row(channel, BACKGROUND).get("samples"):
            signals |= {row["name"] for row in channel["rows"] if row["kind"] == "sample"}.difference(backgrounds)
    return signals


class Palette:
    """The same colour and place in the stack for a sample in every channel.

    From the top come the signals that the stated order leaves out, then that order, and then the rest by size.
    """

    def __init__(self, result: YieldsResult, canvas: Canvas, style: Figures, signal_note: SignalNote) -> None:
        self._overlays_signal = bool(style.overlay_signal)
        self._signal_samples = signal_samples(result)
        rows = [row for channel in result.channels for row in channel["rows"]]
        groups = [row for row in rows if row["kind"] == "group"]
        with_background = {row["name"] for row in groups if not self._signal_samples.issuperset(row["samples"])}
        self.signals = (self._signal_samples | {row["name"] for row in groups}) - with_background
        self.order = self._ordered(result, style)
        self.colours = self._coloured(style.colours or {})
        sample_labels = {row["name"]: row["label"] for row in rows if row.get("label")}
        file_labels = {**sample_labels, **(style.group_labels or {})}
        self.labels = {name: canvas.name(name, file_labels.get(name, "")) for name in self.order}
        self.signal_scale = style.signal_scale or 1
        self.signal_note = signal_note

    @property
    def overlaid(self) -> Container[str]:
        return self.signals if self._overlays_signal else ()

    def layers(self, channel: ChannelYields) -> dict[str, Array]:
        """Each group, and each sample that is in none. An overlaid signal leaves a group that has backgrounds."""
        samples = {row["name"]: row["values"] for row in channel["rows"] if row["kind"] == "sample"}
        layers: dict[str, Array] = {}
        taken: set[str] = set()
        for row in channel["rows"]:
            members = row["samples"] if row["kind"] == "group" else ()
            if self._overlays_signal and row["name"] not in self.signals:
                members = [name for name in members if name not in self._signal_samples]
            if members and taken.isdisjoint(members):
                layers[row["name"]] = np.sum([samples[name] for name in members], axis=0)
                taken.update(members)
        for name, values in samples.items():
            if name not in taken:
                layers[name] = layers.get(name, 0) + values
        return layers

    def in_order(self, layers: Mapping[str, Array]) -> dict[str, Array]:
        """From the top down, with those that have no colour merged."""
        merged: dict[str, Array] = {}
        for name, values in layers.items():
            key = name if name in self.colours else _OTHERS
            merged[key] = merged.get(key, 0) + values
        return {name: merged[name] for name in self.order if name in merged}

    def _ordered(self, result: YieldsResult, style: Figures) -> list[str]:
        shares = Counter[str]()
        for channel in result.channels:
            sizes = {name: np.abs(values).sum() for name, values in self.layers(channel).items()}
            total = sum(sizes.values()) or 1
            shares.update({name: size / total for name, size in sizes.items()})
        stated = [name for name in dict.fromkeys(style.order or ()) if name in shares]
        rest = sorted((name for name in shares if name not in stated), key=lambda name: -shares[name])
        signals = self.signals.intersection(shares)
        on_top = signals if self._overlays_signal or len(signals) <= _MOST_SIGNALS_ON_TOP else set()
        ranked = [*(name for name in rest if name in on_top), *stated, *(name for name in rest if name not in on_top)]
        # Those beyond the supply of colours are merged, unless the style asks for them.
        uncoloured = [name for name in ranked if name not in (style.colours or {})]
        if len(uncoloured) <= len(COLOURS):
            return ranked
        merged = {name for name in uncoloured[len(COLOURS) - 1 :] if name not in stated and name not in self.overlaid}
        return [*(name for name in ranked if name not in merged), _OTHERS]

    def _coloured(self, stated: Mapping[str, str]) -> dict[str, str]:
        check_colours(stated)
        colours = {name: stated[name] for name in self.order if name in stated}
        used = {to_hex(colour) for colour in colours.values()}
        free = [colour for colour in COLOURS if colour not in used] or list(COLOURS)
        uncoloured = [name for name in self.order if name not in colours]
        if uncoloured and uncoloured[0] in self.signals:
            free.sort(key=lambda colour: colour != RED)
        free.sort(key=lambda colour: any(math.dist(to_rgb(colour), to_rgb(other)) < _ALIKE for other in used))
        return colours | {name: free[position % len(free)] for position, name in enumerate(uncoloured)}


def check_colours(colours: Mapping[str, str]) -> None:
    for name, colour in colours.items():
        if not is_color_like(colour):
            raise InputError(f"colours, {name!r}: {colour!r} is no colour; give a name such as 'teal', or '#rrggbb'")
