"""One table of HEPData: independent variables that name the rows, and columns of values with errors."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np
from msgspec import Struct

from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing, located, shorten, suggest
from templfit.base.files import PathLike, display_name, read_text
from templfit.base.jsontext import JsonObject
from templfit.base.memory import collection_paused

BLANKS = ("", "-")  # HEPData's ways to leave a value out
_MOST_COLUMNS_LISTED = 30
# The label of an error that already holds the others.
_TOTAL = re.compile(r"tot(al)?\.?([ _](unc\w*|err\w*)\.?)?|stat\w*\.? ?[+⊕] ?sys\w*\.?", re.IGNORECASE)


class _Strict(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """Numbers stay text until they are needed, since HEPData allows text wherever it allows a number."""


class Header(_Strict, frozen=True):
    name: str
    units: str = ""


class Qualifier(_Strict, frozen=True):
    name: str
    value: str
    units: str = ""


class Sides(_Strict, frozen=True):
    plus: str
    minus: str


class Error(_Strict, frozen=True):
    symerror: str | None = None
    asymerror: Sides | None = None
    label: str = ""

    def size(self, value: float) -> float:
        """The mean size of its two sides."""
        if self.asymerror is not None and self.symerror is None:
            return (_error_size(self.asymerror.plus, value) + _error_size(self.asymerror.minus, value)) / 2
        if self.symerror is not None and self.asymerror is None:
            return _error_size(self.symerror, value)
        raise InputError("an error needs either symerror or asymerror")


class Cell(_Strict, frozen=True):
    value: str
    errors: tuple[Error, ...] = ()

    def total_error(self) -> float:
        value = number(self.value)
        if value and not self.errors:  # Tables often leave out the errors of an empty bin.
            raise InputError("the value has no errors")
        totals = [error for error in self.errors if _TOTAL.fullmatch(error.label.strip())]
        return math.hypot(*(error.size(value) for error in totals[:1] or self.errors))


class Column(_Strict, frozen=True):
    header: Header
    values: tuple[Cell, ...]
    qualifiers: tuple[Qualifier, ...] = ()

    @property
    def names(self) -> list[str]:
        return [self.header.name, *(qualifier.value for qualifier in self.qualifiers), self.full_name]

    @property
    def full_name(self) -> str:
        return "; ".join([self.header.name, *(qualifier.value for qualifier in self.qualifiers)])


class Bin(_Strict, frozen=True):
    value: str | None = None
    low: str | None = None
    high: str | None = None

    @property
    def edges(self) -> tuple[float | str, float | str] | None:
        return None if self.low is None or self.high is None else (_plain(self.low), _plain(self.high))

    @property
    def point(self) -> float | str | None:
        """Its value, or else its centre."""
        if self.value is not None:
            return _plain(self.value)
        match self.edges:
            case (float(low), float(high)):
                return _plain(repr((low + high) / 2))
        return None

    def __str__(self) -> str:
        return f"[{self.low}, {self.high}]" if self.value is None else repr(self.value)


class Variable(_Strict, frozen=True):
    header: Header
    values: tuple[Bin, ...]


class _Content(Struct, frozen=True):
    """The other keys of a table describe it, and change no number."""

    independent_variables: tuple[Variable, ...]
    dependent_variables: tuple[Column, ...]


def _plain(text: str) -> float | str:
    """So that 1, 1.0 and 1e0 name one bin, and so do 0.3 and 0.30000000000000004."""
    with suppress(ValueError):
        return float(f"{float(text):.12g}")
    return text.strip()


def number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise InputError(f"{shorten(text)!r} is not a finite number")


def _error_size(text: str, value: float) -> float:
    text = text.strip()
    if text in BLANKS:
        return 0.0
    return abs(number(text[:-1]) * value / 100 if text.endswith("%") else number(text))


@dataclass(frozen=True)
class Table:
    source: str
    variables: tuple[Variable, ...]
    columns: tuple[Column, ...]

    @property
    def rows(self) -> int:
        return len(self.columns[0].values)

    @property
    def row_names(self) -> list[str]:
        """For messages."""
        if len(self.variables) == 1:
            return list(map(str, self.variables[0].values))
        return list(map(str, range(self.rows)))

    @property
    def column_names(self) -> list[str]:
        """The shortest that tell them apart."""
        every = [name for column in self.columns for name in set(column.names)]
        return [
            next((name for name in column.names if every.count(name) == 1), column.full_name)
            for column in self.columns[:_MOST_COLUMNS_LISTED]
        ]

    def column(self, name: str | None) -> Column:
        """By its header, the value of one of its qualifiers, or all of these. The only one needs no name."""
        found = [column for column in self.columns if name is None or name in column.names]
        if len(found) == 1:
            return found[0]
        known = listing(list(map(repr, self.column_names)), _MOST_COLUMNS_LISTED)
        if name is None:
            raise InputError(f"{self.source}: there are several columns, so name one as the matrix column: {known}")
        if found:
            raise InputError(f"{self.source}: {name!r} fits {len(found)} columns; the columns are {known}")
        raise InputError(f"{self.source}: there is no column {name!r}, only {known}{suggest(name, self.column_names)}")

    def values(self, name: str) -> Array:
        found = []
        for row, cell in enumerate(self.column(name).values, 1):
            with located(f"{self.source}: column {name!r}, row {row}"):
                found.append(number(cell.value))
        return np.array(found)

    def errors(self, name: str) -> Array:
        """The total error of each value, or else all its errors added in quadrature."""
        found = []
        for row, cell in enumerate(self.column(name).values, 1):
            with located(f"{self.source}: column {name!r}, row {row}"):
                found.append(cell.total_error())
        return np.array(found)

    def axis(self) -> JsonObject | None:
        """If the rows are adjoining, rising bins of one variable."""
        if len(self.variables) != 1:
            return None
        header = self.variables[0].header
        pairs = [item.edges or ("", "") for item in self.variables[0].values]
        listed = [pairs[0][0], *(high for _, high in pairs)]
        edges = [edge for edge in listed if isinstance(edge, float) and math.isfinite(edge)]
        if list(pairwise(edges)) != pairs or edges != sorted(set(edges)):
            return None
        return {"edges": list(edges), "label": header.name, **({"unit": header.units} if header.units else {})}


@collection_paused()
def read_table(path: PathLike) -> Table:
    import yaml

    source = display_name(path)
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{source}: the file is empty")
    if text.startswith("#: table_doi"):
        raise InputError(f"{source}: this is HEPData's CSV; download the table as YAML")
    try:
        # This loader makes only text, lists and dicts. The usual one would take the bin 010 for 8, and NO for false.
        document = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        content = msgspec.convert(document, _Content)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace(' in "<unicode string>",', " at").split())
        raise InputError(f"{source}: not one valid YAML table: {cause}") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: not a table of HEPData: {shorten(str(error), 200)}") from None
    table = Table(source, content.independent_variables, content.dependent_variables)
    if not table.columns:
        raise InputError(f"{source}: the table has no dependent variable")
    parts: list[Variable | Column] = [*table.variables, *table.columns]
    for part in parts:
        if len(part.values) != table.rows:
            first = table.columns[0].header.name
            raise InputError(f"{source}: {part.header.name!r} has {len(part.values)} rows, but {first!r} {table.rows}")
    return table
