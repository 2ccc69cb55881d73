"""Where else a weak peak could sit: the places at which the data most exceed the fit."""

from typing import TYPE_CHECKING

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.jets import plain
from templfit.likelihood.parameters import Parameters
from templfit.unbinned.compiled import CompiledPdf, gradient_of
from templfit.unbinned.composite import Sum
from templfit.unbinned.convolution import Convolution
from templfit.unbinned.events import Events
from templfit.unbinned.shape import Shape

if TYPE_CHECKING:
    from templfit.unbinned.channel import EventChannel

_SETTLED = 100.0  # the rise of -ln L when a peak moves off its place, above which it is looked for nowhere else
_MOST_CELLS, _MOST_PLACES = 2000, 3


def movable_peaks(compiled: CompiledPdf, parameters: Parameters) -> list[tuple[Shape, int, float]]:
    """Each peak in a sum, with each free parameter that moves it, and how fast."""
    inside = {part for pdf in compiled.pdf.walk() if isinstance(pdf, Sum) for part in pdf.walk()}
    inside -= {part for pdf in compiled.pdf.walk() if isinstance(pdf, Convolution) for part in pdf.pdfs[1].walk()}
    found = []
    for pdf in compiled.pdf.walk():
        if pdf in inside and isinstance(pdf, Shape) and pdf.axis and (mean := pdf.arguments.get("mean")):
            slopes = gradient_of(compiled.scope(parameters.inits, 1).filled().term(mean), len(compiled.labels))
            sets = (parameters.sets.get(label) for label in compiled.labels)
            found += [
                (pdf, k, slopes[k]) for k, item in enumerate(sets) if slopes[k] and item and item.constraint == "none"
            ]
    return found


def other_places(channel: "EventChannel", x: Array, events: Events) -> list[tuple[int, float]]:
    """Pairs of a parameter and a value that is worth a refit."""
    found, few = list[tuple[int, float]](), events.coarse
    now = channel.value(x, few, 0.0) if channel.peaks else 0.0
    for shape, k, slope in channel.peaks:
        scope, position = channel.compiled.scope(x), channel.compiled.positions[k]
        if shape.axis not in channel.over or not (peak := shape.peak(shape.values(scope.filled()))):
            continue
        centre, width, moved = plain(peak[0]), abs(plain(peak[1])), x.copy()
        moved[position] += 3 * width / slope
        if not (rise := channel.value(moved, few, 0.0) - now) < _SETTLED or not width > 0:
            continue
        item = channel.observables[str(shape.axis)]
        edges = np.linspace(item.low, item.high, int(np.clip((item.high - item.low) / width, 8, _MOST_CELLS)) + 1)
        counts = np.histogram(events.columns[item.name], edges, weights=events.weights)[0]
        expected = channel.expected_in(scope, events, {item.name: (edges[:-1], edges[1:])})
        counts, expected = (np.convolve(own, np.ones(3), "same") for own in (counts, expected))
        excess = 2 * (np.sqrt(np.maximum(counts, 0) + 0.4) - np.sqrt(np.maximum(expected, 0) + 0.4))
        values = x[position] + ((edges[:-1] + edges[1:]) / 2 - centre) / slope
        reach = 2 * width / abs(slope)
        excess[
            (values < channel.parameters.low[position] - reach) | (values > channel.parameters.high[position] + reach)
        ] = 0
        for _ in range(_MOST_PLACES):
            if not excess[best := excess.argmax()] > max(np.sqrt(max(rise, 0)) - 1.5, 0.3):
                break
            found.append((position, values[best]))
            excess[max(best - 2, 0) : best + 3] = 0
    return found
