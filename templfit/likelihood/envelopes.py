"""What the discrete parameters of a model switch: the parameters of functions, and whole channels.

A *category* is the channels that one index switches, or several indices that meet in a channel. While the parameters
that it shares with other channels are held, it can be fitted alone.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.parameters import Parameters
from templfit.model.channels import Channel
from templfit.model.declared import Declared
from templfit.model.declared_model import DeclaredModel
from templfit.model.events import UnbinnedChannel
from templfit.model.pdf_uses import PdfUse
from templfit.model.pdfs.composite import Envelope

Choice = tuple[int, int]  # the position of an index, and one of its values


@dataclass(frozen=True, eq=False)
class Category:
    indices: Array
    channels: frozenset[str]
    is_private: Array  # by parameter: whether it acts in these channels and in no others


class _Needs(NamedTuple):
    """Where one of the indices has its value, the parameter at its position has an effect."""

    indices: Array
    values: Array
    positions: Array


@dataclass(frozen=True, eq=False)
class Envelopes:
    categories: Sequence[Category]
    is_optional: Array  # by parameter: whether some choices leave it without any effect
    needs: _Needs

    @classmethod
    def of(cls, model: DeclaredModel, parameters: Parameters, pois: Sequence[str]) -> Self:
        uses = _Uses(model.declared, parameters)
        by_channel = {channel.name: uses.add(channel) for channel in model.all_channels}
        for index, penalties in parameters.discrete.items():  # What all choices use is not optional.
            uses.always |= set.intersection(*(uses.by_choice[index, value] for value in range(len(penalties))))
        is_optional = np.zeros(parameters.size, bool)
        is_optional[list(set().union(*uses.by_choice.values()) - uses.always)] = True
        is_optional[list(parameters.discrete)] = False
        is_optional[parameters.positions(_constrained(model.declared))] = False
        needs = [(*choice, position) for choice, used in uses.by_choice.items() for position in sorted(used)]
        categories = list(_categories(by_channel, parameters))
        for category in categories:  # The survey of choices then sees how each moves the POIs.
            category.is_private[parameters.positions(parameters.present(pois))] = False
        return cls(categories, is_optional, _Needs(*np.array(needs, int).reshape(-1, 3).T))

    def idle(self, x: Array) -> Array:
        """[points, parameters]: those that the choices at each point leave without an effect."""
        flags = np.tile(self.is_optional, (len(x), 1))
        rows, met = np.nonzero(x[:, self.needs.indices].round() == self.needs.values)
        flags[rows, self.needs.positions[met]] = False
        return flags

    def choice_using(self, position: int) -> Choice | None:
        """One that gives an optional parameter an effect."""
        if not self.is_optional[position]:
            return None
        first = (self.needs.positions == position).argmax()
        return self.needs.indices.item(first), self.needs.values.item(first)

    def sharing(self, positions: Array) -> Self:
        """For a likelihood with one more term, which has these parameters."""
        is_spared = ~np.isin(np.arange(len(self.is_optional)), positions)
        categories = [replace(item, is_private=item.is_private & is_spared) for item in self.categories]
        return replace(self, categories=categories, is_optional=self.is_optional & is_spared)


class _Uses:
    """The positions of parameters, by when they have an effect."""

    def __init__(self, declared: Declared, parameters: Parameters) -> None:
        self._declared = declared
        self._parameters = parameters
        self.always: set[int] = set()
        self.by_choice: dict[Choice, set[int]] = defaultdict(set)

    def add(self, channel: Channel | UnbinnedChannel) -> set[int]:
        """Returns all that the channel has."""
        names = []
        if isinstance(channel, Channel):
            modifiers = (modifier for sample in channel.samples for modifier in sample.modifiers)
            names += [name for modifier in modifiers for name in modifier.parameter_names()]
            if plan := self._declared.bin_errors.get(channel.name):
                names += [item.name for item in plan.parameters]
        found = self._behind(names, ())
        self.always |= found
        for use in channel.pdf_uses():
            found |= self._behind(use.pdf.names, use.observables)
            self._add_pdf(use)
        return found

    def _add_pdf(self, use: PdfUse) -> None:
        """All that is inside an inner envelope counts as used by the choice of the outer one."""
        names = []
        parts = [use.pdf]
        for part in parts:
            names += [name for term in part.terms for name in term.formula.names]
            if not isinstance(part, Envelope):
                parts += [child for child in dict.fromkeys(part.children) if child not in parts]
                continue
            index = self._parameters.position(part.term("index").formula.names[0])
            for value, child in enumerate(part.pdfs):
                self.by_choice[index, value] |= self._behind(child.names, use.observables)
        self.always |= self._behind(names, use.observables)

    def _behind(self, names: Iterable[str], observables: Sequence[str]) -> set[int]:
        labels, _ = self._declared.behind(set(names).difference(observables))
        return set(self._parameters.positions(labels).tolist())


def _constrained(declared: Declared) -> list[str]:
    names = [name for name, item in declared.sets.items() if item.constraint != "none"]
    return names + [label for block in declared.blocks for label in block.labels]


def _categories(by_channel: Mapping[str, set[int]], parameters: Parameters) -> Iterator[Category]:
    groups: list[tuple[set[int], set[str]]] = []
    for name, used in by_channel.items():
        indices = used & parameters.discrete.keys()
        channels = {name}
        for group in [group for group in groups if group[0] & indices]:
            groups.remove(group)
            indices |= group[0]
            channels |= group[1]
        if indices:
            groups.append((indices, channels))
    users = Counter(position for used in by_channel.values() for position in used)
    for indices, channels in groups:
        inside = Counter(position for name in channels for position in by_channel[name])
        is_private = np.zeros(parameters.size, bool)
        is_private[[position for position, count in inside.items() if count == users[position]]] = True
        yield Category(np.array(sorted(indices)), frozenset(channels), is_private)
