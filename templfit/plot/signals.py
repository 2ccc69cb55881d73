"""Overlaid signals that come from another result, such as the nominal signal over a post-fit background."""

from dataclasses import replace

from templfit.base.errors import InputError
from templfit.infer.yields import ChannelYields, YieldRow, YieldsResult
from templfit.plot.layers import SignalNote, signal_samples


def signal_note(result: YieldsResult, signal_from: YieldsResult | None) -> SignalNote:
    source = result if signal_from is None else signal_from
    if source.settings["postfit"]:
        return SignalNote("" if result.settings["postfit"] else " (post-fit)", " (fitted yield 0)")
    return SignalNote(" (pre-fit)" if result.settings["postfit"] else "", " (no events)")


def with_signals_of(result: YieldsResult, source: YieldsResult | None) -> YieldsResult:
    """Only the rows of the signal samples change, so the sums hold for the background alone."""
    if source is None:
        return result
    signals = signal_samples(result)
    if not signals:
        raise InputError("signal_from needs a signal to replace, but no sample of the result is one")
    channels = []
    for channel in result.channels:
        changed = channel.copy()
        changed["rows"] = [
            _counterpart(source, channel, row) if row["kind"] == "sample" and row["name"] in signals else row
            for row in channel["rows"]
        ]
        channels.append(changed)
    return replace(result, channels=tuple(channels))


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
