"""Unions of boxes in several observables."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from templfit.base.arrays import Array, Plain
from templfit.base.errors import InputError, suggest
from templfit.expression.jets import Numeric, plain
from templfit.model.pdfs.scope import Box, Ranges, Scope
from templfit.model.pdfs.terms import Names
from templfit.model.pdfs.variables import Choice, Observable, Span, joined

MAX_BOXES = 1000


@dataclass(frozen=True)
class Region:
    """Its ``pieces`` do not overlap. Each is every combination of its spans, and all name the same observables."""

    pieces: Sequence[Ranges] = ({},)
    is_cut: bool = False  # from a union by ``within``

    @classmethod
    def of(
        cls, stated: Mapping[str, Choice] | Sequence[Mapping[str, Choice]], observables: Mapping[str, Observable]
    ) -> Self:
        """From ranges by observable, or from a list of such boxes, which may overlap."""
        listed = [stated] if isinstance(stated, Mapping) else stated
        if not 0 < len(listed) <= MAX_BOXES:
            raise InputError(f"a list of ranges must have from 1 to {MAX_BOXES:,} boxes")
        names = list(dict.fromkeys(name for box in listed for name in box))
        for name in names:
            if name not in observables:
                raise InputError(f"there is no observable {name!r}{suggest(name, observables)}")
        whole = {name: [(observables[name].low, observables[name].high)] for name in names}
        boxes = [whole | {name: observables[name].spans(choice) for name, choice in box.items()} for box in listed]
        return cls(_separate(boxes, names))

    @property
    def is_product(self) -> bool:
        """Whether the outline says everything."""
        return len(self.pieces) == 1 and not self.is_cut

    @cached_property
    def outline(self) -> dict[str, list[Span]]:
        """By observable, the values that it has anywhere in the region."""
        return {name: joined([span for piece in self.pieces for span in piece[name]]) for name in self.pieces[0]}

    def cuts(self, name: str) -> list[float]:
        """The values of an observable at which a piece ends."""
        return [end for piece in self.pieces for span in piece.get(name, ()) for end in span]

    def boxes(self, scope: Scope, names: Names) -> list[Box]:
        """Whole in those of the observables that the region does not limit."""
        return [box for piece in self.pieces for box in scope.boxes(names, piece)]

    def holds(self, points: Mapping[str, Plain]) -> Array:
        inside = np.zeros(np.broadcast_shapes(*map(np.shape, points.values())), bool)
        for piece in self.pieces:
            inside |= _holds(piece, points)
        return inside

    def within(self, ranges: Ranges) -> Self:
        """What it has in common with these ranges. That may be nothing, and then has no outline."""
        pieces = [
            {**piece, **{name: overlaps(piece.get(name, spans), spans) for name, spans in ranges.items()}}
            for piece in self.pieces
        ]
        return type(self)([piece for piece in pieces if all(piece.values())], not self.is_product)

    def summed(self, integral: Callable[[Ranges, Box], Numeric], points: Mapping[str, Numeric], box: Box) -> Numeric:
        """Of ``integral(ranges, box)``, with the ranges of the observables that neither the points nor the box have.

        A product has the same such ranges everywhere, so its curves go on beyond it.
        """
        total: Numeric = 0.0
        for piece in self.pieces:
            rest = {name: spans for name, spans in piece.items() if name not in box and name not in points}
            if self.is_product:
                return integral(rest, box)
            shown = {name: spans for name, spans in piece.items() if name in points and name not in box}
            is_inside = _holds(shown, {name: self._off_borders(name, plain(points[name])) for name in shown})
            limited = [name for name in piece if name in box]
            for spans in itertools.product(*(piece[name] for name in limited)):
                clipped = {
                    name: (np.clip(box[name][0], *span), np.clip(box[name][1], *span))
                    for name, span in zip(limited, spans, strict=True)
                }
                total = total + integral(rest, {**box, **clipped}) * is_inside
        return total

    def _off_borders(self, name: str, points: Plain) -> Plain:
        """A point between two pieces belongs to the upper one."""
        ends = [high for _, high in self.outline[name]]
        return np.nextafter(points, np.where(np.isin(points, ends), -np.inf, np.inf))


def _holds(ranges: Ranges, points: Mapping[str, Plain]) -> Array:
    inside = np.ones((), bool)
    for name, spans in ranges.items():
        at = np.asarray(points[name])
        inside = inside & np.any([(at >= low) & (at <= high) for low, high in spans], axis=0)
    return inside


def overlaps(first: Sequence[Span], second: Sequence[Span]) -> list[Span]:
    common = [(max(low, start), min(high, end)) for low, high in first for start, end in second]
    return sorted((low, high) for low, high in common if low < high)


def _separate(boxes: Sequence[Ranges], names: Sequence[str]) -> list[Ranges]:
    """The union is cut into slabs along the first observable. Those with the same cross-section are joined."""
    if len(boxes) == 1 or not names:
        return [{name: boxes[0][name] for name in names}]
    name, *others = names
    if not others:
        return [{name: joined([span for box in boxes for span in box[name]])}]
    sections: list[tuple[list[Ranges], list[Span]]] = []
    for low, high in itertools.pairwise(sorted({end for box in boxes for span in box[name] for end in span})):
        covering = [box for box in boxes if any(start <= low and high <= end for start, end in box[name])]
        if not covering:
            continue
        section = _separate(covering, others)
        slabs = next((slabs for known, slabs in sections if known == section), None)
        if slabs is None:
            sections.append((section, [(low, high)]))
        else:
            slabs.append((low, high))
    return [{name: joined(slabs), **piece} for section, slabs in sections for piece in section]
