"""The three things that the kernel knows: scale factors, template shifts and per-bin parameters.

A *variable* is a parameter, or the value of a formula. Formulas are numbered after the parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from templfit.base.arrays import Array
from templfit.likelihood.binned.curves import FREE

NO_PARAMETER = -1


@dataclass(frozen=True)
class Factors:
    """Factors of one scheme, each of which scales a whole row. Arrays are [n]."""

    scheme: str
    radius: float
    variables: Array
    hi: Array
    lo: Array


def free_factors(variables: Sequence[int] | Array) -> Factors:
    index = np.array(variables, int)
    return Factors(FREE, 1.0, index, index, index)


@dataclass(frozen=True)
class Shifts:
    """Template shifts ``sizes[n, 0] * variables[n] + sizes[n, 1] * curve(variables[n])``, each for all bins."""

    curve: int
    radius: float
    variables: Array
    sizes: Array


@dataclass
class Row:
    """One sample in one region."""

    nominal: Array
    factors: list[Factors] = field(default_factory=list)
    shifts: list[Shifts] = field(default_factory=list)
    gammas: list[Array] = field(default_factory=list)  # a parameter for each bin, or NO_PARAMETER
    bin_variables: list[Array] = field(default_factory=list)  # the same, but formulas or shared with other bins
    bin_arguments: int = 0  # about how many parameters are behind those
    bin_factors: list[list[Factors]] = field(default_factory=list)  # for each such modifier, factors for each bin
    gain: Array | None = None  # constant factors, by bin
    errors: Array | None = None
    error_parameters: Array | None = None  # each adds itself times the error; or NO_PARAMETER
    logarithmic: bool = False
    floor: float = -np.inf
    total: float | None = None
    is_dense: bool = False  # Its empty cells are kept too, so that they can be filled later.

    @property
    def effects(self) -> list[Factors | Shifts]:
        return [*self.factors, *self.shifts]

    def single_bin(self, position: int) -> "Row":
        part = slice(position, position + 1)
        variables = [by_bin[position] for by_bin in self.bin_variables if by_bin[position] != NO_PARAMETER]
        free = [free_factors(variables)] if variables else []
        return replace(
            self,
            nominal=self.nominal[part],
            gain=_sliced(self.gain, part),
            errors=_sliced(self.errors, part),
            error_parameters=_sliced(self.error_parameters, part),
            factors=[*self.factors, *free, *(by_bin[position] for by_bin in self.bin_factors)],
            shifts=[replace(item, sizes=item.sizes[..., part]) for item in self.shifts],
            gammas=[index[part] for index in self.gammas],
            bin_variables=[],
            bin_factors=[],
        )


@dataclass
class Region:
    """Bins whose rows have the same scale factors: a channel, or one bin of it."""

    bins: Array  # positions among all bins of the model
    rows: list[Row]
    pooled: Array | None = None  # for each bin a parameter that adds itself times the total error; or NO_PARAMETER

    def pooled_or_none(self) -> Array:
        return np.full(len(self.bins), NO_PARAMETER) if self.pooled is None else self.pooled

    def single_bin(self, position: int) -> "Region":
        part = slice(position, position + 1)
        rows = [row.single_bin(position) for row in self.rows]
        return Region(self.bins[part], rows, _sliced(self.pooled, part))


def _sliced(values: Array | None, part: slice) -> Array | None:
    return None if values is None else values[part]
