"""A workspace as a datacard and its ROOT file."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from templfit.base.errors import located
from templfit.base.files import text_writer
from templfit.expression import constants_among, parse, to_tformula
from templfit.formats.aliases import without_alias
from templfit.formats.datacard.card import FLOOR, MAP_COMMENT, Nuisance, effect
from templfit.formats.datacard.columns import ColumnOut, ColumnWriter, has_gammas, histogram_mode
from templfit.formats.datacard.symbols import default_param_range, nuisance_setting
from templfit.formats.losses import SIGNATURE, Losses, finite_range
from templfit.formats.plain import has_unit_gaussian
from templfit.formats.rootfile import RootHistogram, write_histograms
from templfit.model.declared_model import DeclaredModel
from templfit.model.parameters import ParameterSet

_WORD = re.compile(r"[^\s#*/$,:;@\[\]`-][^\s#*/$,:;@\[\]`]*")
_BREAKS_FACTORY = re.compile(r"""[(){}=|'"]""")  # Combine makes its parameters with RooFit's factory
# A card names a formula only as the factor of a column. Those that only other formulas use go on one with a rate of 0.
_FORMULA_PROCESS = "formulas"


def datacard_files(workspace: DeclaredModel, path: Path, losses: Losses) -> dict[Path, Callable[[Path], object]]:
    shapes = path.with_name(
        re.sub(r"\s", "_", path.stem if path.suffix == ".txt" else path.name + "_") + ".shapes.root"
    )
    card = _CardWriter(workspace, losses)
    files = {path: text_writer("\n".join(card.lines(shapes.name)) + "\n", path)}
    histograms = card.histograms()
    return {**({shapes: partial(write_histograms, histograms=histograms)} if histograms else {}), **files}


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(word.ljust(width) for word, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _range(item: ParameterSet) -> str:
    """For a rateParam or extArg, which has no bounds unless they are written."""
    return "" if item.limits() == (-math.inf, math.inf) else _stated_range(item)


def _stated_range(item: ParameterSet) -> str:
    low, high = finite_range(item)
    return f" [{low!r},{high!r}]"


def _param_line(item: ParameterSet, is_factor: bool) -> str:
    """Without a range, if the one that the line then has comes to the same."""
    mean = item.auxdata[0]
    sigma_high = item.sigmas[0]
    sigma_low = (item.sigmas_low or item.sigmas)[0]
    width = f"-{sigma_low!r}/+{sigma_high!r}" if item.sigmas_low else repr(sigma_high)
    stays_positive = is_factor and default_param_range(mean, sigma_low, sigma_high)[0] >= 0
    is_default = item.limits() == (0.0 if stays_positive else -math.inf, math.inf)
    return f"{item.name} param {mean!r} {width}{'' if is_default else _stated_range(item)}"


def _needs_param_line(item: ParameterSet, line: Nuisance) -> bool:
    """Whether a param line above the nuisance line can give it a Gaussian or a range that it would lack."""
    if item.constraint != "gaussian" or line.kind == "trG" or (item.fixed[0] and item.inits != (0,)):
        return False
    if item.limits() != (-math.inf, math.inf):
        low, high = item.limits()
    elif has_unit_gaussian(item) and item.auxdata == (0,):
        return False
    else:
        low, high = default_param_range(item.auxdata[0], (item.sigmas_low or item.sigmas)[0], item.sigmas[0])
    # The param line starts at the mean, and the nuisance line then moves to 0.
    return low <= min(0, item.auxdata[0]) and max(0, item.auxdata[0]) <= high


class _CardWriter:
    def __init__(self, workspace: DeclaredModel, losses: Losses) -> None:
        self.workspace, self.losses, self.sets = workspace, losses, workspace.declared.sets
        self.modes = {channel.name: histogram_mode(channel) for channel in workspace.channels}
        writer = ColumnWriter(workspace, losses)
        self.columns = [
            writer.column(c, sample, self.modes[c.name]) for c in workspace.channels for sample in c.samples
        ]
        self._all_formulas = writer.formulas
        self.formulas = {
            name: text
            for name, text in writer.formulas.items()
            if without_alias(name, writer.formulas) == name and not name.endswith("#ratio")
        }
        self._add_formula_column()
        self._param_lines: list[str] = []  # those that must come before the nuisance lines of their names
        self.declared: set[str] = set()
        for name in {*self.modes, *(column.process for column in self.columns), *self.sets, *self.formulas}:
            is_symbol = name in self.sets or name in self.formulas
            if not _WORD.fullmatch(name) or name == "data_obs" or (is_symbol and name[0].isdigit()):
                losses.impossible("this name; rename it", repr(name))
            elif is_symbol and _BREAKS_FACTORY.search(name):
                losses.minor("Combine refuses a parameter with brackets, quotes, = or |; rename it", repr(name))
        for channel in workspace.channels:
            if channel.masked_bins.any() or channel.spec.get("floor", 0) > FLOOR:
                losses.impossible("masked bins or a raised floor", f"channel {channel.name!r}")
            if channel.name[0].isdigit():
                losses.minor("Combine refuses a name that starts with a digit; rename it", f"channel {channel.name!r}")
        losses.correlations(workspace.declared.blocks)

    def _add_formula_column(self) -> None:
        factors = {name for column in self.columns for name in column.factors if name in self.formulas}
        inner: list[str] = []
        waiting = sorted(factors)
        seen = set(factors)
        while waiting:
            for name in self._arguments(waiting.pop()):
                if name in self._all_formulas and name not in seen:
                    seen.add(name)
                    inner.append(name)
                    waiting.append(name)
        if not inner:
            return
        self.formulas.update({name: self._all_formulas[name] for name in inner})
        process = _FORMULA_PROCESS
        while any(column.process == process for column in self.columns):
            process += "_"
        self.columns.append(ColumnOut(self.columns[-1].channel, process, 0.0, factors=inner))

    def _arguments(self, formula: str) -> list[str]:
        names = parse(self._all_formulas[formula]).names
        constants = self._constants(names)
        variables = [name for name in names if name not in constants]
        return list(dict.fromkeys(without_alias(name, self._all_formulas) for name in variables))

    def _constants(self, names: list[str]) -> dict[str, float]:
        return constants_among((name for name in names if name not in self._all_formulas), self.sets)

    def histograms(self) -> dict[str, RootHistogram]:
        made, edges = {}, {}
        for channel in (channel for channel in self.workspace.channels if self.modes[channel.name] is not None):
            axes = channel.spec.get("axes", [])
            edges[channel.name] = [np.array(axes[0]["edges"] if len(axes) == 1 else range(channel.bins + 1), float)]
            made[f"{channel.name}/data_obs"] = RootHistogram(
                self.workspace.observations[channel.name].counts,
                self.workspace.observations[channel.name].counts,
                edges[channel.name],
            )
        for column in self.columns:
            for suffix, values in column.histograms.items():
                variances = 0 * values if suffix or column.variances is None else column.variances
                key, histogram = (
                    f"{column.channel}/{column.process}{suffix}",
                    RootHistogram(values, variances, edges[column.channel]),
                )
                if made.setdefault(key, histogram) is not histogram:
                    self.losses.impossible("two histograms of one name; rename a sample", key)
        return made

    def lines(self, shapes_file: str) -> Iterator[str]:
        channels, columns = self.workspace.channels, self.columns
        signals, maps = self._signals()
        backgrounds = {column.channel for column in columns if column.rate and column.process not in signals}
        for name in self.modes:
            if name not in backgrounds:
                self.losses.minor("Combine needs --X-allow-no-background for", f"channel {name!r}")
        yield f"# {SIGNATURE}"
        yield from (MAP_COMMENT + text for text in maps)
        yield from ("imax *", "jmax *", "kmax *")
        for name, mode in self.modes.items() if set(self.modes.values()) != {None} else ():
            patterns = f"{shapes_file} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC"
            yield f"shapes * {name} {'FAKE' if mode is None else patterns}"
        totals = [
            repr(float(self.workspace.observations[c.name].counts[0])) if self.modes[c.name] is None else "-1"
            for c in channels
        ]
        yield from _aligned([["bin", *self.modes], ["observation", *totals]])
        processes = list(dict.fromkeys(column.process for column in columns))
        ids = {name: -k if name in signals else k + 1 for k, name in enumerate(processes)}
        head = [
            ["bin", "", *(column.channel for column in columns)],
            ["process", "", *(column.process for column in columns)],
            ["process", "", *(str(ids[column.process]) for column in columns)],
            ["rate", "", *(repr(float(column.rate)) for column in columns)],
        ]
        table = _aligned(head + list(self._nuisance_rows()))
        yield from table[: len(head)]
        yield from self._param_lines
        yield from table[len(head) :]
        yield from self._named_lines()
        for channel in (channel for channel in channels if self.modes[channel.name]):
            options = channel.spec.get("auto_mc_stats", {"threshold": 0 if has_gammas(channel) else -1})
            numbers = options["threshold"], int(options.get("include_signal", 0)), self.modes[channel.name]
            yield f"{channel.name} autoMCStats {' '.join(map(str, numbers))}"
        for name, members in self.workspace.document.get("groups", {}).items():
            if kept := [member for member in members if member in self.declared]:
                yield f"{name} group = {' '.join(kept)}"
        for name, item in self.sets.items():
            if item.fixed[0] and name in self.declared:
                yield f"nuisance edit freeze {re.escape(name)}"
            elif any(item.fixed) and item.types == ("mcstat",):
                self.losses.changes("an autoMCStats parameter cannot be fixed", repr(name))

    def _signals(self) -> tuple[set[str], list[str]]:
        """The signal processes, and the multiSignalModel maps if the default POI does not do."""
        if not self.workspace.pois:
            self.losses.minor("Combine runs a card without a POI only in a combination", "the measurement")
            return set(), []
        pois = [name for name in self.workspace.pois if name in self.sets and self.sets[name].constraint == "none"]
        if len(pois) != len(self.workspace.pois):
            self.losses.impossible("a measurement without a free POI", repr(self.workspace.measurement))
        flagged = {s.name for channel in self.workspace.channels for s in channel.samples if s.spec.get("signal")}
        scaled = {column.process for column in self.columns if set(pois) & set(column.factors)}
        self.declared.update(pois)
        own = [column for column in self.columns if column.process in scaled and column.rate]
        if pois == ["r"] and scaled and flagged in (scaled, set()) and all("r" in column.factors for column in own):
            for column in own:
                column.factors.remove("r")
            if self.sets["r"].limits() not in ((0, 20), (0, math.inf)) or self.sets["r"].inits != (1,):
                self.losses.minor("r starts at 1 with the range [0, 20]", "'r'")
            return scaled, []
        # Maps that match nothing declare the POIs; they then act through rateParam lines.
        maps = []
        for name in pois:
            low, high = finite_range(self.sets[name])
            maps.append(f"^$:{name}[{self.sets[name].inits[0]!r},{low!r},{high!r}]")
        self.losses.minor("Combine needs multiSignalModel with the maps at the top of the card", ", ".join(pois))
        return flagged or scaled or {self.columns[0].process}, maps

    def _nuisance_rows(self) -> Iterator[list[str]]:
        lines: dict[tuple[str, str, int], dict[int, str]] = {}
        for position, column in enumerate(self.columns):
            seen = Counter[tuple[str, str]]()
            for name, kind, value in column.entries:
                lines.setdefault((name, kind, seen[name, kind]), {})[position] = value
                seen[name, kind] += 1
        shaped = {name for name, kind, _ in lines if kind.startswith("shape")}
        factors = {name for name, kind, _ in lines if kind == "lnN"}
        for (name, kind, _), values in lines.items():
            item = self.sets[name]
            free, wide = item.constraint == "none", item.high[0] == 7
            if free:
                kind = {"lnN": "lnU", "trG": "unif", "shape": "shapeU"}.get(kind, kind)
            elif kind == "shape" and (wide or name in factors):
                kind = "shape?"
            arguments: list[float] = []
            if kind == "gmN":
                arguments = [round(item.auxdata[0])]  # Combine reads only a whole number here.
            elif kind == "unif":
                arguments = list(finite_range(item))
            if name in shaped and kind == "lnN" and any(f"_{name}Up" in self.columns[k].histograms for k in values):
                self.losses.minor("a normsys beside a histosys is a second line of the same name", repr(name))
            if name not in self.declared:
                effects = {("", str(k)): parsed for k, word in values.items() if (parsed := effect(word, kind))}
                self._declare(item, Nuisance(0, name, kind, arguments, effects))
            yield [
                name,
                " ".join([kind, *map(repr, arguments)]),
                *(values.get(k, "-") for k in range(len(self.columns))),
            ]

    def _declare(self, item: ParameterSet, line: Nuisance) -> None:
        self.declared.add(item.name)
        if _needs_param_line(item, line):
            self._param_lines.append(_param_line(item, is_factor=False))
        else:
            self._compare(item, line)

    def _compare(self, item: ParameterSet, line: Nuisance) -> None:
        """Check that the line gives the parameter its own constraint, start and range."""
        setting, place = nuisance_setting(line), f"parameter {item.name!r}"
        same = [
            np.allclose(setting[key], getattr(item, key) or setting[key], rtol=1e-5)
            for key in ("auxdata", "sigmas", "factors")
            if key in setting
        ]
        is_flat = setting["constraint"] == "uniform"
        if is_flat and not item.flat_prior and not item.fixed[0]:
            self.losses.minor("a free systematic gets a flat prior, which hybrid toys draw", place)
        if ("none" if is_flat else setting["constraint"]) != item.constraint or item.sigmas_low or not all(same):
            self.losses.changes("a nuisance line has Combine's own constraint", place)
        if not np.allclose(setting["inits"], item.inits) and item.fixed[0]:
            self.losses.changes("a fixed nuisance parameter sits at its nominal value", place)
        low, high = setting["bounds"][0]
        self.losses.bounds(item, low, high, open_below="open_below" in setting, open_above="open_above" in setting)

    def _named_lines(self) -> Iterator[str]:
        used = {name for column in self.columns for name in column.factors}
        mentioned = {name for text in self.formulas.values() for name in parse(text).names}
        for name, item in self.sets.items():
            if name in self.declared or item.types == ("mcstat",) or (item.per_bin and name not in mentioned):
                continue
            if item.constraint == "gaussian" and not item.per_bin:
                yield _param_line(item, name in used)
                if item.fixed[0] and item.inits != item.auxdata:
                    self.losses.changes("a fixed nuisance parameter sits at its nominal value", f"parameter {name!r}")
            elif item.constraint != "none" or item.per_bin:
                self.losses.impossible(
                    f"a {item.constraint} constraint outside a gmN or gmM line", f"parameter {name!r}"
                )
            elif name not in used:
                yield f"{name} extArg {item.inits[0]!r}{_range(item)}"
            self.losses.flat_priors([item])
            self.declared.add(name)
        for column in self.columns:
            for name in column.factors:
                yield f"{name} rateParam {column.channel} {column.process} {self._rate_param_value(name)}"

    def _rate_param_value(self, name: str) -> str:
        if name not in self.formulas:
            return repr(self.sets[name].inits[0]) + _range(self.sets[name])
        arguments = self._arguments(name)
        for argument in arguments:
            if argument not in self.sets and argument not in self.formulas:
                self.losses.impossible("a formula of a per-bin parameter", repr(argument))
        expression = parse(self.formulas[name])
        constants = self._constants(expression.names)

        def written(used: str) -> str:
            if used in constants:
                return repr(constants[used])
            return f"@{arguments.index(without_alias(used, self._all_formulas))}"

        with located(f"{self.workspace.source}: formula {name!r}"):
            formula = to_tformula(expression, written)
        # Without arguments, Combine would take the formula for a number.
        return f"{formula} {','.join(arguments or list(self.workspace.pois or self.sets)[:1])}"
