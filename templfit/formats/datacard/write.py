"""A workspace as a datacard and its ROOT file."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.files import text_writer
from templfit.formats.combine_defaults import DEFAULT_POI, FLOOR, range_of
from templfit.formats.datacard.card import DATA, MAP_COMMENT
from templfit.formats.datacard.columns import NOMINAL, ColumnWriter, Style, has_gammas, style_of
from templfit.formats.datacard.formula_lines import FormulaLines
from templfit.formats.datacard.layout import aligned
from templfit.formats.datacard.parameter_lines import ParameterLines
from templfit.formats.datacard.samples import FROM_HISTOGRAM
from templfit.formats.losses import SIGNATURE, Losses, finite_range
from templfit.formats.rootfile import RootHistogram, write_histograms
from templfit.model.channels import AutoMCStats, Channel
from templfit.model.declared_model import DeclaredModel

_WORD = re.compile(r"[^\s#*/$,:;@\[\]`-][^\s#*/$,:;@\[\]`]*")
_BREAKS_FACTORY = re.compile(r"""[(){}=|'"]""")  # Combine makes its parameters with RooFit's factory
_PATTERNS = "$CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC"


def datacard_files(model: DeclaredModel, path: Path, losses: Losses) -> dict[Path, Callable[[Path], object]]:
    stem = path.stem if path.suffix == ".txt" else f"{path.name}_"
    shapes_path = path.with_name(re.sub(r"\s", "_", stem) + ".shapes.root")
    writer = _CardWriter(model, losses)
    text = "\n".join(writer.lines(shapes_path.name)) + "\n"
    files: dict[Path, Callable[[Path], object]] = {}
    if histograms := writer.histograms():
        files[shapes_path] = partial(write_histograms, histograms=histograms)
    files[path] = text_writer(text, path)
    return files


class _Signals(NamedTuple):
    processes: set[str]
    maps: list[str]  # of multiSignalModel, if the default POI does not do


class _CardWriter:
    def __init__(self, model: DeclaredModel, losses: Losses) -> None:
        self._model = model
        self._losses = losses
        self._sets = model.declared.sets
        self._styles = {channel.name: style_of(channel) for channel in model.channels}
        formulas = {formula.name: formula.expression for formula in model.declaration.formulas}
        self._columns = [
            ColumnWriter(model, channel, sample, formulas, losses).column(self._styles[channel.name])
            for channel in model.channels
            for sample in channel.samples
        ]
        self._formulas = FormulaLines(model, formulas, losses)
        if carrier := self._formulas.carrier_column(self._columns):
            self._columns.append(carrier)
        self._processes = list(dict.fromkeys(column.process for column in self._columns))
        self._parameters = ParameterLines(self._sets, self._columns, self._formulas, losses)
        self._check_names()
        self._check_channels()
        losses.correlations(model.declared.blocks)

    def _check_names(self) -> None:
        symbols = dict.fromkeys([*self._sets, *self._formulas.written])
        for name in dict.fromkeys([*self._styles, *self._processes, *symbols]):
            if not _WORD.fullmatch(name) or name == DATA or (name in symbols and name[0].isdigit()):
                self._losses.impossible("this name; rename it", repr(name))
            elif name in symbols and _BREAKS_FACTORY.search(name):
                self._losses.minor("Combine refuses a parameter with brackets, quotes, = or |; rename it", repr(name))

    def _check_channels(self) -> None:
        for channel in self._model.channels:
            place = f"channel {channel.name!r}"
            self._losses.masks_and_floor(channel, FLOOR)
            self._losses.blinding(channel)
            if channel.name[0].isdigit():
                self._losses.minor("Combine refuses a name that starts with a digit; rename it", place)

    def lines(self, shapes_file: str) -> Iterator[str]:
        signals = self._signals()
        self._check_backgrounds(signals.processes)
        yield f"# {SIGNATURE}"
        yield from (MAP_COMMENT + text for text in signals.maps)
        yield from ("imax *", "jmax *", "kmax *")
        yield from self._shapes_lines(shapes_file)
        yield from aligned([["bin", *self._styles], ["observation", *map(self._observation, self._model.channels)]])
        head = self._column_rows(signals.processes)
        table = aligned([*head, *self._parameters.nuisance_rows()])
        yield from table[: len(head)]
        yield from self._parameters.above_nuisances
        yield from table[len(head) :]
        yield from self._parameters.param_and_ext_arg_lines()
        yield from self._parameters.rate_param_lines()
        yield from self._mc_stats_lines()
        yield from self._group_lines()
        yield from self._parameters.freeze_lines()

    def _signals(self) -> _Signals:
        model = self._model
        if not model.pois:
            self._losses.minor("Combine runs a card without a POI only in a combination", "the measurement")
            return _Signals(set(), [])
        pois = [name for name in model.pois if name in self._sets and self._sets[name].constraint == "none"]
        if len(pois) != len(model.pois):
            self._losses.impossible("a measurement without a free POI", repr(model.measurement))
        self._parameters.declared.update(pois)
        flagged = {sample.name for channel in model.channels for sample in channel.samples if sample.signal}
        scaled = {column.process for column in self._columns if set(pois).intersection(column.factors)}
        agree = bool(scaled) and flagged in (scaled, set())
        if pois == [DEFAULT_POI.name] and agree and self._leave_to_default_poi(scaled):
            return _Signals(scaled, [])

        # Maps that match nothing declare the POIs; they then act through rateParam lines.
        maps = []
        for name in pois:
            low, high = finite_range(self._sets[name])
            maps.append(f"^$:{name}[{self._sets[name].inits[0]!r},{low!r},{high!r}]")
        self._losses.minor("Combine needs multiSignalModel with the maps at the top of the card", ", ".join(pois))
        return _Signals(flagged or scaled or {self._processes[0]}, maps)

    def _leave_to_default_poi(self, processes: set[str]) -> bool:
        """If r multiplies all columns of these processes, it needs no rateParam lines."""
        name = DEFAULT_POI.name
        columns = [column for column in self._columns if column.process in processes and column.rate]
        if not all(name in column.factors for column in columns):
            return False
        for column in columns:
            column.factors.remove(name)
        item = self._sets[name]
        if item.limits() not in (range_of(DEFAULT_POI), (0, math.inf)) or item.inits != DEFAULT_POI.inits:
            self._losses.minor("r starts at 1 with the range [0, 20]", repr(name))
        return True

    def _check_backgrounds(self, signals: set[str]) -> None:
        with_background = {column.channel for column in self._columns if column.rate and column.process not in signals}
        for name in self._styles:
            if name not in with_background:
                self._losses.minor("Combine needs --X-allow-no-background for", f"channel {name!r}")

    def _shapes_lines(self, shapes_file: str) -> Iterator[str]:
        if all(style is Style.COUNTING for style in self._styles.values()):
            return
        for name, style in self._styles.items():
            where = "FAKE" if style is Style.COUNTING else f"{shapes_file} {_PATTERNS}"
            yield f"shapes * {name} {where}"

    def _observation(self, channel: Channel) -> str:
        if self._styles[channel.name] is Style.COUNTING:
            return repr(float(self._model.observations[channel.name].data[0]))
        return str(FROM_HISTOGRAM)

    def _column_rows(self, signals: set[str]) -> list[list[str]]:
        """The empty cell stands above the types of the nuisance lines."""
        ids = {name: -position if name in signals else position + 1 for position, name in enumerate(self._processes)}
        columns = self._columns
        return [
            ["bin", "", *(column.channel for column in columns)],
            ["process", "", *(column.process for column in columns)],
            ["process", "", *(str(ids[column.process]) for column in columns)],
            ["rate", "", *(repr(float(column.rate)) for column in columns)],
        ]

    def _mc_stats_lines(self) -> Iterator[str]:
        for channel in self._model.channels:
            style = self._styles[channel.name]
            if style.has_mc_stats:
                # A negative threshold gives the rules for templates, but no parameters.
                options = channel.auto_mc_stats or AutoMCStats(threshold=0 if has_gammas(channel) else -1)
                if options.choices:
                    self._losses.changes("autoMCStats chooses its parameters afresh", f"channel {channel.name!r}")
                include_signal = 1 if options.include_signal else 0
                yield f"{channel.name} autoMCStats {options.threshold} {include_signal} {style.value}"

    def _group_lines(self) -> Iterator[str]:
        for name, members in self._model.groups.items():
            if kept := [member for member in members if member in self._parameters.declared]:
                yield f"{name} group = {' '.join(kept)}"

    def histograms(self) -> dict[str, RootHistogram]:
        channels = [channel for channel in self._model.channels if self._styles[channel.name] is not Style.COUNTING]
        edges = {channel.name: _unrolled_edges(channel) for channel in channels}
        made = {}
        for channel in channels:
            counts = self._model.observations[channel.name].counts
            made[f"{channel.name}/{DATA}"] = RootHistogram(counts, counts, [edges[channel.name]])
        for column in self._columns:
            for suffix, values in column.histograms.items():
                name = f"{column.channel}/{column.process}{suffix}"
                if name in made:
                    self._losses.impossible("two histograms of one name; rename a sample", name)
                variances = column.variances if suffix == NOMINAL else np.zeros(len(values))
                made[name] = RootHistogram(values, variances, [edges[column.channel]])
        return made


def _unrolled_edges(channel: Channel) -> Array:
    if channel.axes and len(channel.axes) == 1:
        return np.array(channel.axes[0].edges, float)
    return np.arange(channel.bins + 1.0)
