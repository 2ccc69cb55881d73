"""A cell for each bin of each sample, empty or not, and the variables that act on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, joined, starts_of
from templfit.base.errors import InputError, listing
from templfit.expression import Expression
from templfit.likelihood.model import Model
from templfit.model.channels import Channel
from templfit.model.effects import Effect
from templfit.model.extensions import HISTFACTORY_KINDS
from templfit.model.modifiers import Formula, Morph
from templfit.model.samples import Sample

_KNOWN_KINDS = (*HISTFACTORY_KINDS, Formula, Morph)


class Strip(NamedTuple):
    """The cells of one sample."""

    row: int
    channel: Channel
    sample: Sample
    cells: slice
    effects: list[Effect]


class CellGrid:
    """Cells are numbered by channel, sample and bin. A row is one sample of one channel."""

    def __init__(self, model: Model) -> None:
        if model.event_channels:
            raise InputError(f"derivatives in the yields need bins, and {listing(model.event_channels)} is unbinned")
        self.strips: list[Strip] = []
        self.size = 0
        for channel in model.workspace.channels:
            for sample in channel.samples:
                _check_sample(channel, sample)
                cells = slice(self.size, self.size + channel.bins)
                self.strips.append(Strip(len(self.strips), channel, sample, cells, sample.effects(channel.bins)))
                self.size = cells.stop

        lengths = [strip.channel.bins for strip in self.strips]
        self._row_starts = starts_of(lengths)[:-1]
        self.rows = np.arange(len(lengths)).repeat(lengths)
        first_bins = np.array([model.channels[strip.channel.name].start for strip in self.strips])
        self.bins = np.arange(self.size) + (first_bins - self._row_starts)[self.rows]
        self.nominals = joined([strip.sample.nominal for strip in self.strips], float)
        self.is_zero = self.nominals == 0
        self._bin_count = model.bins.size

    def per_nominal(self, values: Array) -> Array:
        """0 where the nominal is."""
        ratios: Array = np.divide(values, self.nominals, out=np.zeros_like(values), where=~self.is_zero)
        return ratios

    def row_sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self._row_starts)

    def bin_sums(self, values: Array) -> Array:
        return sums_at(self.bins, values, self._bin_count)

    def by_name(self, values: Array) -> dict[str, dict[str, Array]]:
        """By channel and sample."""
        named: dict[str, dict[str, Array]] = {}
        for strip in self.strips:
            named.setdefault(strip.channel.name, {})[strip.sample.name] = values[strip.cells]
        return named

    def names(self, flags: Array) -> list[str]:
        """Of the flagged cells, for messages."""
        cells = np.flatnonzero(flags).tolist()
        strips = [self.strips[row] for row in self.rows[cells].tolist()]
        return [
            f"{strip.channel.name}/{strip.sample.name}[{cell - strip.cells.start}]"
            for strip, cell in zip(strips, cells, strict=True)
        ]


def _check_sample(channel: Channel, sample: Sample) -> None:
    if sample.pdf is not None:
        raise InputError(f"{channel.place(sample)}: derivatives in the yields need a template, not a pdf")
    for modifier in sample.others:
        if type(modifier) not in _KNOWN_KINDS:
            cause = f"it is not known how a modifier of the type {modifier.kind!r} follows the yields"
            raise InputError(f"{channel.place(sample, modifier.name)}: {cause}")


class Variables:
    """The parameters, followed by the formulas that the model has compiled."""

    def __init__(self, model: Model) -> None:
        self._declared = model.workspace.declared
        self._formulas = model.terms.kernel.formulas
        self._index = dict(model.parameters.starts)

    def of_formulas(self, formulas: Sequence[Expression]) -> Array:
        return np.array([self._formulas.add(formula) for formula in formulas], int)  # Each is there already.

    def of_names(self, names: Sequence[str]) -> Array:
        if named := self._declared.formulas:
            self._index.update({name: self._formulas.add(named[name]) for name in names if name in named})
        return np.fromiter(map(self._index.__getitem__, names), int, len(names))

    def first_of(self, name: str, channel: Channel) -> int:
        """The component of a per-bin parameter in the first bin of a channel."""
        return self._index[name] + self._declared.sets[name].offsets.get(channel.name, 0)

    def at(self, x: Array, softness: float) -> Array:
        formulas = self._formulas
        if not formulas:
            return x
        point = np.array(x.real, ndmin=2)
        values = formulas.values(point, softness)[0]
        if np.iscomplexobj(x):
            jacobian = formulas.derivatives(point, np.zeros((1, len(formulas))), softness)[0][0]
            values = values + 1j * (jacobian @ x.imag[formulas.arguments])
        return np.concatenate([x, values])


def sums_at(places: Array, values: Array, size: int) -> Array:
    """As ``bincount``, which takes no complex numbers."""
    sums = np.zeros(size, values.dtype)
    np.add.at(sums, places, values)
    return sums
