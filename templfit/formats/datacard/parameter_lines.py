"""The lines of a written card that declare parameters: nuisances, param, extArg and rateParam."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from templfit.formats.combine_defaults import USUAL_REACH, default_param_range, range_of, start_of
from templfit.formats.datacard.card import Key, Nuisance
from templfit.formats.datacard.columns import WrittenColumn
from templfit.formats.datacard.formula_lines import FormulaLines
from templfit.formats.datacard.settings import nuisance_setting
from templfit.formats.datacard.words import effect
from templfit.formats.losses import Losses, finite_range
from templfit.formats.plain import has_unit_gaussian
from templfit.model.mcstats import MCSTAT
from templfit.model.measurements import Setting
from templfit.model.parameters import ParameterSet

_UNBOUNDED = (-math.inf, math.inf)
_WITHOUT_CONSTRAINT = {"lnN": "lnU", "trG": "unif", "shape": "shapeU"}
_MOVED_WHEN_FIXED = "a fixed nuisance parameter sits at its nominal value"


@dataclass
class _Row:
    """A nuisance line, with the type that its columns ask for."""

    name: str
    kind: str
    words: dict[int, str]  # by the position of the column


class ParameterLines:
    """Ask for them in the order of the methods, since each declares only what is left."""

    def __init__(
        self, sets: Mapping[str, ParameterSet], columns: Sequence[WrittenColumn], formulas: FormulaLines, losses: Losses
    ) -> None:
        self.declared: set[str] = set()
        self.above_nuisances: list[str] = []  # param lines that must come before the nuisance lines of their names
        self._sets = sets
        self._columns = columns
        self._formulas = formulas
        self._losses = losses

    def nuisance_rows(self) -> Iterator[list[str]]:
        """The cells of each: its name, its type with any arguments, and a word for each column."""
        rows = _rows(self._columns)
        with_shape = {row.name for row in rows if row.kind.startswith("shape")}
        with_lnn = {row.name for row in rows if row.kind == "lnN"}
        for row in rows:
            item = self._sets[row.name]
            kind = _written_kind(row.kind, item, row.name in with_lnn)
            if kind == "lnN" and row.name in with_shape and self._shares_column_with_shape(row):
                self._losses.minor("a normsys beside a histosys is a second line of the same name", repr(row.name))
            arguments = _arguments(kind, item)
            if row.name not in self.declared:
                self._declare(item, self._as_read(row, kind, arguments))
            words = (row.words.get(position, "-") for position in range(len(self._columns)))
            yield [row.name, " ".join([kind, *map(repr, arguments)]), *words]

    def _shares_column_with_shape(self, row: _Row) -> bool:
        return any(f"_{row.name}Up" in self._columns[position].histograms for position in row.words)

    def _as_read(self, row: _Row, kind: str, arguments: list[float]) -> Nuisance:
        line = Nuisance(0, row.name, kind, arguments)
        for position, word in row.words.items():
            column = self._columns[position]
            if value := effect(word, kind):
                line.effects[Key(column.channel, column.process)] = value
        return line

    def _declare(self, item: ParameterSet, line: Nuisance) -> None:
        self.declared.add(item.name)
        if _needs_param_line(item, line.kind):
            self.above_nuisances.append(_param_line(item, is_factor=False))
        else:
            self._note_differences(item, nuisance_setting(line))

    def _note_differences(self, item: ParameterSet, setting: Setting) -> None:
        """Between the parameter and what its nuisance line will make of it."""
        losses = self._losses
        place = f"parameter {item.name!r}"
        if setting.constraint == "uniform" and not item.flat_prior and not item.fixed[0]:
            losses.minor("a free systematic gets a flat prior, which hybrid toys draw", place)
        if not _has_constraint_of(item, setting):
            losses.changes("a nuisance line has Combine's own constraint", place)
        if item.fixed[0] and not np.allclose(start_of(setting), item.inits):
            losses.changes(_MOVED_WHEN_FIXED, place)
        low, high = range_of(setting)
        losses.bounds(item, low, high, open_below=bool(setting.open_below), open_above=bool(setting.open_above))

    def param_and_ext_arg_lines(self) -> Iterator[str]:
        losses = self._losses
        factors = {name for column in self._columns for name in column.factors}
        in_formulas = self._formulas.mentioned()
        for name, item in self._sets.items():
            if name in self.declared or item.types == (MCSTAT,) or (item.per_bin and name not in in_formulas):
                continue
            place = f"parameter {name!r}"
            if item.per_bin or item.constraint not in ("gaussian", "none"):
                losses.impossible(f"a {item.constraint} constraint outside a gmN or gmM line", place)
            elif item.constraint == "gaussian":
                yield _param_line(item, is_factor=name in factors)
                if item.fixed[0] and item.inits != item.auxdata:
                    losses.changes(_MOVED_WHEN_FIXED, place)
            elif name not in factors:
                yield f"{name} extArg {_start_and_range(item)}"
            losses.priors([item])
            self.declared.add(name)

    def rate_param_lines(self) -> Iterator[str]:
        for column in self._columns:
            for name in column.factors:
                is_formula = name in self._formulas.written
                value = self._formulas.value(name) if is_formula else _start_and_range(self._sets[name])
                yield f"{name} rateParam {column.channel} {column.process} {value}"

    def freeze_lines(self) -> Iterator[str]:
        for name, item in self._sets.items():
            if item.fixed[0] and name in self.declared:
                yield f"nuisance edit freeze {re.escape(name)}"
            elif any(item.fixed) and item.types == (MCSTAT,):
                self._losses.changes("an autoMCStats parameter cannot be fixed", repr(name))


def _rows(columns: Sequence[WrittenColumn]) -> list[_Row]:
    """A parameter that acts twice in the same way on a column needs a second line."""
    rows: dict[tuple[str, str, int], _Row] = {}
    for position, column in enumerate(columns):
        repeats = Counter[tuple[str, str]]()
        for name, kind, word in column.entries:
            row = rows.setdefault((name, kind, repeats[name, kind]), _Row(name, kind, {}))
            row.words[position] = word
            repeats[name, kind] += 1
    return list(rows.values())


def _written_kind(kind: str, item: ParameterSet, has_lnn_line: bool) -> str:
    if item.constraint == "none":
        return _WITHOUT_CONSTRAINT.get(kind, kind)
    # Only shape? has the range of a lnN, and may share its name with one.
    if kind == "shape" and (has_lnn_line or item.high[0] == USUAL_REACH):
        return "shape?"
    return kind


def _arguments(kind: str, item: ParameterSet) -> list[float]:
    if kind == "gmN":
        return [round(item.auxdata[0])]  # Combine reads only a whole number here.
    if kind == "unif":
        return list(finite_range(item))
    return []


def _has_constraint_of(item: ParameterSet, setting: Setting) -> bool:
    constraint = "none" if setting.constraint == "uniform" else setting.constraint
    if item.constraint != constraint or item.sigmas_low:
        return False
    pairs = ((setting.auxdata, item.auxdata), (setting.sigmas, item.sigmas), (setting.factors, item.factors))
    return all(np.allclose(written, wanted, rtol=1e-5) for written, wanted in pairs if written and wanted)


def _start_and_range(item: ParameterSet) -> str:
    """For a rateParam or extArg, which has no bounds unless they are written."""
    start = repr(item.inits[0])
    return start if item.limits() == _UNBOUNDED else f"{start} {_range(item)}"


def _range(item: ParameterSet) -> str:
    low, high = finite_range(item)
    return f"[{low!r},{high!r}]"


def _default_range(item: ParameterSet) -> tuple[float, float]:
    """That its param line has if it states none."""
    return default_param_range(item.auxdata[0], (item.sigmas_low or item.sigmas)[0], item.sigmas[0])


def _param_line(item: ParameterSet, is_factor: bool) -> str:
    """Without a range, if the one that the line then has comes to the same."""
    width = f"-{item.sigmas_low[0]!r}/+{item.sigmas[0]!r}" if item.sigmas_low else repr(item.sigmas[0])
    line = f"{item.name} param {item.auxdata[0]!r} {width}"
    default_low, _ = _default_range(item)
    stays_positive = is_factor and default_low >= 0
    implied = (0.0, math.inf) if stays_positive else _UNBOUNDED
    return line if item.limits() == implied else f"{line} {_range(item)}"


def _needs_param_line(item: ParameterSet, kind: str) -> bool:
    """Whether a param line above the nuisance line can give it a Gaussian or a range that it would lack."""
    if item.constraint != "gaussian" or kind == "trG" or (item.fixed[0] and item.inits != (0,)):
        return False
    mean = item.auxdata[0]
    if item.limits() != _UNBOUNDED:
        low, high = item.limits()
    elif has_unit_gaussian(item) and mean == 0:
        return False
    else:
        low, high = _default_range(item)
    # The param line starts at the mean, and the nuisance line then moves to 0.
    return low <= min(0, mean) and max(0, mean) <= high
