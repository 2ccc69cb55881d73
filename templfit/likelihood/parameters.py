"""The parameter vector of a likelihood, and its names."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, Self

import numpy as np

from templfit.base.arguments import take
from templfit.base.arrays import Array
from templfit.base.errors import InputError, counted, suggest
from templfit.base.kinds import kind_of
from templfit.base.lists import as_list
from templfit.base.patterns import matches
from templfit.base.tables import Displayed, Table, first_rows
from templfit.model.parameters import ParameterSet

# Numbers by name, label, group or pattern. ``Parameters.vector`` checks them, since it can name the parameter.
Values = Mapping[str, Any]

_BY_NAME = kind_of(Values | None, {})
_NUMBERS = kind_of(float | Sequence[float], {})


class Names:
    """Named scalars and per-bin sets, laid end to end. A set ``stat`` has the labels ``stat[0]``, ``stat[1]``..."""

    def __init__(self, sizes: Mapping[str, int | None], groups: Mapping[str, Sequence[str]] | None = None) -> None:
        """``sizes`` has None for a scalar."""
        self.sizes = dict(sizes)
        self.groups = dict(groups or {})
        *starts, self.size = accumulate((size or 1 for size in sizes.values()), initial=0)
        self.starts = dict(zip(sizes, starts, strict=True))

    @cached_property
    def labels(self) -> list[str]:
        return [
            name if size is None else f"{name}[{index}]"
            for name, size in self.sizes.items()
            for index in range(size or 1)
        ]

    def find(self, name: str) -> int | slice | None:
        """The position of a scalar or a label, or those of a set."""
        if name in self.sizes:
            start = self.starts[name]
            size = self.sizes[name]
            return start if size is None else slice(start, start + size)
        base, _, digits = name.removesuffix("]").rpartition("[")
        if name.endswith("]") and digits.isdecimal() and int(digits) < (self.sizes.get(base) or 0):
            return self.starts[base] + int(digits)
        return None

    def present(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.find(name) is not None]

    def unknown(self, name: str) -> InputError:
        return InputError(f"there is no parameter {name!r}{suggest(name, chain(self.sizes, self.groups))}")

    def position(self, name: str) -> int:
        """The position of one component."""
        found = self.find(name)
        if found is None:
            raise self.unknown(name)
        if isinstance(found, int):
            return found
        if found.stop - found.start > 1:
            raise InputError(f"{name!r} has {self.sizes[name]} components; choose one, such as '{name}[0]'")
        return self.starts[name]

    def positions(self, patterns: str | Iterable[str]) -> Array:
        """The positions for names, labels, group names and patterns, in the order given."""
        found: list[int] = []
        for pattern in as_list(patterns):
            if (place := self.find(pattern)) is not None:
                found += range(place.start, place.stop) if isinstance(place, slice) else [place]
                continue
            found += self.positions(self._members(pattern)).tolist()
        return np.array(list(dict.fromkeys(found)), int)

    def _members(self, pattern: str) -> Sequence[str]:
        if pattern in self.groups:
            return self.groups[pattern]
        members = matches(pattern, self.sizes)
        if not members:
            raise self.unknown(pattern)
        return members


def _column(by_set: Iterable[Sequence[float]], kind: type) -> Array:
    values: Array = np.fromiter(chain.from_iterable(by_set), kind)
    values.flags.writeable = False
    return values


class Parameters(Names, Displayed):
    """Start values and bounds. One that the input does not state is in ``default_low`` or ``default_high``."""

    warnings = ()

    def __init__(self, sets: Sequence[ParameterSet], groups: Mapping[str, Sequence[str]] | None = None) -> None:
        super().__init__({item.name: item.size if item.per_bin else None for item in sets}, groups)
        self.sets = {item.name: item for item in sets}
        self.fixed = _column((item.fixed for item in sets), bool)
        sizes = [item.size for item in sets]
        low = _column((item.low for item in sets), float)
        open_below = np.repeat([item.open_below for item in sets], sizes).astype(bool)
        self.low = np.where(open_below, -np.inf, low)
        self.default_low = np.where(open_below, low, -np.inf)
        high = _column((item.high for item in sets), float)
        open_above = np.repeat([item.open_above for item in sets], sizes).astype(bool)
        self.high = np.where(open_above, np.inf, high)
        self.default_high = np.where(open_above, high, np.inf)
        # The index of each choice between pdfs with its penalties; and all that a choice can leave without an effect.
        self.discrete = {self.starts[item.name]: np.array(item.penalties) for item in sets if item.penalties}
        self.optional = self.positions(name for item in sets for name in item.governed)
        self.start_at(_column((item.inits for item in sets), float))

    def start_at(self, inits: Array) -> None:
        """Set the initial values, and what follows from them and the bounds: the limits of a fit without options."""
        self.inits = inits
        self.held = self.fixed | (self.low == self.high)
        self.fit_low = np.where(self.held, inits, self.low)
        self.fit_high = np.where(self.held, inits, self.high)

    def with_sets(self, changed: Sequence[ParameterSet]) -> Self:
        """These sets differ from those of their names only in their constraints, and in what is fixed."""
        other = copy.copy(self)
        other.sets = self.sets | {item.name: item for item in changed}
        if any(item.fixed != self.sets[item.name].fixed for item in changed):
            other.fixed = _column((item.fixed for item in other.sets.values()), bool)
            other.start_at(self.inits)
        return other

    def vector(self, values: Values | None = None) -> Array:
        """The initial values, with the named ones replaced."""
        x = self.inits.copy()
        take("values", _BY_NAME, values)
        for name, value in (values or {}).items():
            where = self.positions(name)
            numbers = np.array(take(f"the value of {name!r}", _NUMBERS, value), float)
            if numbers.size not in (1, len(where)):
                raise InputError(f"{name!r} takes {len(where)} number(s), not {value!r}")
            x[where] = numbers
            if not np.isfinite(x[where]).all():
                raise InputError(f"the value of {name!r} must be finite")
        return x

    def tables(self) -> Iterator[Table]:
        """Free parameters come first, and those of single bins last."""
        ordered = sorted(self.sets.values(), key=lambda item: (item.per_bin, item.constraint != "none"))
        rows = (
            [self.labels[k], self.inits[k], self.low[k], self.high[k], "fixed" if self.fixed[k] else item.constraint]
            for item in ordered
            for k in range(self.starts[item.name], self.starts[item.name] + item.size)
        )
        header = ["parameter", "start", "low", "high", "constraint"]
        yield Table(counted(self.size, "parameter"), header, first_rows(rows, self.size))
