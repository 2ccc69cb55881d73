"""Overlaid signals that are not those of the fit: the nominal ones, or those of another result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from templfit.base.errors import InputError
from templfit.infer.yields import ChannelYields, YieldRow, YieldsResult
from templfit.plot.canvas import stated_figures
from templfit.plot.layers import SignalNote, signal_samples

_NO_EVENTS = " (no events)"


class Signals(NamedTuple):
    result: YieldsResult  # Only the rows of the signal samples may be replaced, so the sums hold for the background.
    is_overlaid: bool | None  # None leaves it to the workspace
    note: SignalNote


def chosen_signals(
    result: YieldsResult, overlay_signal: bool | None, nominal_signal: bool | None, signal_from: YieldsResult | None
) -> Signals:
    if nominal_signal and signal_from is not None:
        raise InputError("give either nominal_signal or signal_from, not both")
    if nominal_signal or signal_from is not None:
        option = "nominal_signal" if nominal_signal else "signal_from"
        if overlay_signal is False:
            raise InputError(f"{option} needs overlay_signal, since a stacked signal is part of the prediction")
        if not signal_samples(result):
            raise InputError(f"{option} needs a signal to replace, but no sample of the result is one")
    if signal_from is not None:
        return Signals(_replaced(result, partial(_counterpart, signal_from)), True, _note(result, signal_from))
    if nominal_signal is None and overlay_signal is not False:
        nominal_signal = stated_figures(result.settings).nominal_signal
    if nominal_signal:
        note = SignalNote(" (nominal)" if result.settings["postfit"] else "", _NO_EVENTS)
        return Signals(_replaced(result, _nominal), True, note)
    return Signals(result, overlay_signal, _note(result, result))


def _note(result: YieldsResult, source: YieldsResult) -> SignalNote:
    if source.settings["postfit"]:
        return SignalNote("" if result.settings["postfit"] else " (post-fit)", " (fitted yield 0)")
    return SignalNote(" (pre-fit)" if result.settings["postfit"] else "", _NO_EVENTS)


def _replaced(result: YieldsResult, replacement: Callable[[ChannelYields, YieldRow], YieldRow]) -> YieldsResult:
    signals = signal_samples(result)
    channels = []
    for channel in result.channels:
        changed = channel.copy()
        changed["rows"] = [
            replacement(channel, row) if row["kind"] == "sample" and row["name"] in signals else row
            for row in channel["rows"]
        ]
        channels.append(changed)
    return replace(result, channels=tuple(channels))


def _nominal(channel: ChannelYields, signal: YieldRow) -> YieldRow:
    if "nominal" not in signal:
        raise InputError(f"the result has no nominal signal {signal['name']!r} in channel {channel['name']!r}")
    changed = signal.copy()
    changed["values"] = signal["nominal"]
    return changed


def _counterpart(source: YieldsResult, channel: ChannelYields, signal: YieldRow) -> YieldRow:
    for other in source.channels:
        if other["name"] != channel["name"]:
            continue
        if len(other["data"]) != len(channel["data"]) or _edges(other) != _edges(channel):
            raise InputError(f"signal_from has other bins in channel {channel['name']!r}")
        for row in other["rows"]:
            if row["kind"] == "sample" and row["name"] == signal["name"]:
                return row
    raise InputError(f"signal_from has no sample {signal['name']!r} in channel {channel['name']!r}")


def _edges(channel: ChannelYields) -> list[list[float]]:
    return [list(axis["edges"]) for axis in channel["axes"]]
