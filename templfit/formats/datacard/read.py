"""A datacard as a workspace document with the likelihood that Combine builds."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, located, suggest
from templfit.base.jsontext import Document
from templfit.base.lists import one_or_list
from templfit.expression import quote
from templfit.formats.aliases import Modifiers
from templfit.formats.datacard.card import (
    FLOOR,
    SHAPE_TYPES,
    Column,
    Effect,
    HistMode,
    IncompleteCardError,
    Key,
    Named,
    Nuisance,
)
from templfit.formats.datacard.parse import parse_card
from templfit.formats.datacard.shapes import Shapes
from templfit.formats.datacard.signals import SignalModel
from templfit.formats.datacard.symbols import Symbols
from templfit.formats.rootfile import RootFiles
from templfit.model.declaration import TEMPLFIT_VERSION

_UNSET_SHAPES = (
    "in hist-mode 0 of autoMCStats, as in Combine, a shape line ignores the shapes of its histograms "
    "and doubles the process at +1 sigma; hist-mode 1 is almost certainly what you want"
)


def read_datacard(
    text: str, source: str, folder: Path, mass: float | None, maps: Sequence[str], keywords: Mapping[str, str]
) -> Document:
    card = parse_card(text, source)
    words = {**keywords, **({} if mass is None else {"MASS": f"{mass:.10g}"})}
    symbols = Symbols(card, mass)
    with RootFiles() as files:
        document = _Converter(Shapes(card, folder, words, files), symbols, maps).document()
    announce(card.findings.warnings())
    if symbols.undeclared:
        error = IncompleteCardError(f"{source}: {symbols.undeclared[0]}")
        error.source = source
        error.document = document
        raise error
    return document


def single_precision(values: Array) -> Array:
    return values.astype(np.float32).astype(float)


def yield_factors(nominal: Array, down: Array, up: Array, scale: float) -> tuple[float, float] | None:
    """The normalisation effect that Combine splits off a shape variation, unless it is under a part in 1000."""
    low, high = (float(side.sum() / nominal.sum()) for side in (down, up))
    return None if max(abs(low - 1), abs(high - 1)) < 1e-3 else (round(low**scale, 6), round(high**scale, 6))


class _Converter:
    def __init__(self, shapes: Shapes, symbols: Symbols, maps: Sequence[str]) -> None:
        self.card, self.shapes, self.symbols = shapes.card, shapes, symbols
        card = self.card
        with located(f"{card.source}: the maps"):
            self.signal_model = SignalModel(symbols, maps)
        removed = self.signal_model.removed
        counted = {key for item in card.nuisances if item.kind == "gmN" for key in item.effects}
        self.columns = {k: c for k, c in card.columns.items() if (c.rate or k in counted) and k not in removed}
        self.acting: dict[Key, list[Nuisance]] = {key: [] for key in self.columns}
        self.modifiers = Modifiers(symbols.formulas)
        self._declare()

    def _declare(self) -> None:
        card = self.card
        symbols = self.symbols
        for item in card.nuisances:
            item.effects = {key: value for key, value in item.effects.items() if key in self.columns}
            for key in item.effects:
                self.acting[key].append(item)
            if item.effects:
                with card.at(item.line):
                    symbols.add_nuisance(item)
        for named in card.named["param"]:
            with card.at(named.line):
                symbols.add_param(named)
        for named in card.named["extArg"]:
            with card.at(named.line):
                symbols.declare_free(named.name, named.words[0], named.words[1:])
        for named in card.named["rateParam"]:
            with card.at(named.line):
                symbols.add_rate_param(named)
        symbols.declare_arguments()

    def document(self) -> Document:
        card, symbols = self.card, self.symbols
        by_channel: dict[str, list[Column]] = {name: [] for name in card.channels}
        for column in self.columns.values():
            by_channel[column.channel].append(column)
        channels = [self._channel(name, columns) for name, columns in by_channel.items()]
        used = self.modifiers.used_names()
        settings = [s for name, s in symbols.settings.items() if name in used or s.get("constraint", "none") != "none"]
        config = {"poi": one_or_list(self.signal_model.pois), "parameters": settings}
        groups = self._groups({setting["name"] for setting in settings})
        return {
            "channels": [channel for channel, _ in channels],
            "observations": [observation for _, observation in channels],
            "measurements": [{"name": "datacard", "config": config}],
            **self.modifiers.formula_list(),
            **({"groups": groups} if groups else {}),
            "version": TEMPLFIT_VERSION,
        }

    def _groups(self, existing: set[str]) -> dict[str, list[str]]:
        known = {*self.symbols.settings, *self.symbols.formulas, *(item.name for item in self.card.nuisances)}
        for group in self.card.groups.values():
            with self.card.at(group.line):
                for name in set(group.words) - known:
                    raise InputError(f"the group {group.name!r} lists the unknown {name!r}{suggest(name, known)}")
        return {name: [word for word in group.words if word in existing] for name, group in self.card.groups.items()}

    def _channel(self, name: str, columns: list[Column]) -> tuple[Document, Document]:
        card, rule = self.card, self.shapes.rule(name, "data_obs")
        stated, channel = card.observations.get(name), Document(name=name)
        observation_line = card.lines.get("observation", card.lines["rate"])
        with card.at(card.lines["rate"], f"channel {name!r}"):
            if not columns:
                raise InputError("every process has a rate of 0")
        if rule:
            with card.at(rule.line, f"channel {name!r}"):
                histogram = self.shapes.read(rule, name, "data_obs")
            counts, channel["axes"] = (
                single_precision(histogram.values).tolist(),
                [{"edges": histogram.edges[0].tolist()}],
            )
        with card.at(observation_line, f"channel {name!r}"):
            if not rule:
                if stated is None or stated < 0:
                    raise InputError("a counting channel needs its count on an observation line")
                counts = [stated]
            elif stated is not None and stated != -1 and abs(sum(counts) - stated) > (0.005 * stated or 0.01):
                raise InputError(
                    f"the observation is {stated:g} but the histogram has {sum(counts):g}; write -1 to use that"
                )
        mode = None
        if rule and (options := card.mc_stats.get(name)):
            mode = options.mode
            channel["floor"] = FLOOR
            channel["auto_mc_stats"] = {"threshold": options.threshold, "include_signal": options.include_signal}
        channel["samples"] = [self._sample(column, len(counts), mode) for column in columns]
        return channel, {"name": name, "data": counts}

    def _sample(self, column: Column, bins: int, mode: HistMode | None) -> Document:
        """``mode`` is None without autoMCStats."""
        card, key = self.card, (column.channel, column.process)
        place, rule = f"channel {key[0]!r}, process {key[1]!r}", self.shapes.rule(*key)
        sample: Document = {"name": column.process, **({"signal": True} if column.signal else {}), "modifiers": []}
        rate, nominal = column.rate, None
        if rule:
            with card.at(rule.line, place):
                histogram = self.shapes.read(rule, *key)
                nominal, total = histogram.values, float(histogram.values.sum())
                rate = total if rate == -1 else rate
                if len(nominal) != bins:
                    raise InputError(f"the histogram has {len(nominal)} bins but the data have {bins}")
            with card.at(card.lines["rate"], place):
                if total == 0 or abs(total - rate) > 0.01 * max(1, abs(rate)):
                    way_out = "write -1 to use that" if total else "write 0 to leave the process out"
                    raise InputError(f"the rate is {column.rate:g} but the histogram sums to {total:g}; {way_out}")
            sample.update(errors=np.sqrt(np.abs(histogram.variances)).tolist(), single_precision=True)
        elif rate == -1 or bins > 1:
            with card.at(card.lines["rate"], place):
                raise InputError("this column needs a histogram, but has no shapes line with one")
        for name in self.symbols.factors[key]:
            self.modifiers.attach(sample, name, "normfactor")
        varied, transfer = [], None
        for item in self.acting[key]:
            with card.at(item.line, place):
                value = item.effects[key]
                stem = item.histograms.get(key, item.name)
                if (
                    item.kind in SHAPE_TYPES
                    and rule
                    and ("?" not in item.kind or self.shapes.has(rule, *key, stem + "Up"))
                ):
                    varied.append(item)
                elif item.kind == "gmN":
                    transfer = self._add_count(sample, item, value, rate, transfer, mode)
                elif item.kind not in SHAPE_TYPES or "?" in item.kind:
                    self._add_normalisation(sample, item, value)
        rate = transfer or (rate if sample["modifiers"] else float(f"{rate:.6g}"))
        if rule is None or nominal is None:
            return {**sample, "data": [rate]}
        logarithmic = self._add_shapes(sample, varied, rule, key, nominal, mode)
        if mode:
            sample.update(floor=FLOOR, **({"total": float(single_precision(nominal).sum())} if logarithmic else {}))
        else:
            sample.update(floor=0.0 if logarithmic else FLOOR * abs(total), total=rate)
        return {**sample, "data": (-nominal if total < 0 and not mode else nominal).tolist()}

    def _add_normalisation(self, sample: Document, item: Nuisance, value: Effect) -> None:
        if item.kind == "gmM":
            self.modifiers.attach(sample, item.name, "normfactor")
        elif item.kind in ("trG", "unif") and not isinstance(value, tuple):
            data = {"hi": 1 + round(value, 6), "lo": 1 - round(value, 6)}
            self.modifiers.attach(sample, item.name, "normsys", data, interpolation="linear")
        else:
            low, high = value if isinstance(value, tuple) else (1 / value, value)
            low = 1 / high if abs(low * high - 1) < 1e-5 and "?" not in item.kind else low
            self.modifiers.attach(sample, item.name, "normsys", {"hi": high, "lo": low}, interpolation="smoothlog")

    def _add_count(
        self, sample: Document, item: Nuisance, value: Effect, rate: float, earlier: float | None, mode: HistMode | None
    ) -> float:
        """A gmN line. Returns the transfer factor, which replaces the rate."""
        count, transfer = item.arguments[0], float(np.max(value))
        if earlier:
            raise InputError("a column takes only one gmN")
        if abs(transfer * count - rate) > max(transfer, 0.05 * max(rate, 1)):
            raise InputError(f"the gmN {item.name!r} gives {count:g} x {transfer:g} events, but the rate is {rate:g}")
        if mode and count:
            self.symbols.formulas[f"{item.name}#ratio"] = f"{quote(item.name)} / {count!r}"
        self.modifiers.attach(sample, f"{item.name}#ratio" if mode and count else item.name, "normfactor")
        return transfer

    def _add_shapes(
        self, sample: Document, items: list[Nuisance], rule: Named, key: Key, nominal: Array, mode: HistMode | None
    ) -> bool:
        """Returns whether the column morphs in the logarithm."""
        logarithmic = bool(items) and items[0].kind.startswith("shapeN")
        scales = [item.effects[key] for item in items]
        radius = min([1.0, *(scale for scale in scales if not isinstance(scale, tuple))])
        for item, scale in zip(items, scales, strict=True):
            with self.card.at(item.line, f"channel {key[0]!r}, process {key[1]!r}"):
                if isinstance(scale, tuple) or not 1e-3 <= scale <= 100:
                    raise InputError(f"{item.name!r} has histograms here, so it takes one scale, usually 1")
                if sum(other.name == item.name for other in items) > 1:
                    raise InputError(f"the shape {item.name!r} is listed twice for this column")
                if item.kind.startswith("shapeN") != logarithmic:
                    raise InputError(f"{items[0].kind} and {item.kind} cannot be mixed in one column")
                if logarithmic and mode is HistMode.UNSET:
                    raise InputError(f"{item.kind} has no meaning in hist-mode 0 of autoMCStats; use hist-mode 1")
                down, up = self._variations(item, rule, key, nominal)
            factors = None if mode is HistMode.AS_THEY_ARE else yield_factors(nominal, down, up, scale)
            options: Document = {name: value for name, value in (("scale", scale), ("smoothing", radius)) if value != 1}
            if mode is None:
                options["shape_only"] = True
            elif mode is HistMode.RESCALED:
                options["shape_only"] = "single_precision"
            elif mode is HistMode.UNSET:
                # Where Combine should hold the sum and the difference of the two shifts, it is left with the nominal.
                down = nominal
                up = 2 * nominal
                self.card.warn(item.line, _UNSET_SHAPES)
            templates = {"hi_data": up.tolist(), "lo_data": down.tolist()}
            self.modifiers.attach(sample, item.name, "histosys", templates, **options)
            if factors:
                data = {"hi": factors[1], "lo": factors[0]}
                self.modifiers.attach(sample, item.name, "normsys", data, interpolation="smoothlog")
        if logarithmic:
            sample["morphing"] = "log"
        return logarithmic

    def _variations(self, item: Nuisance, rule: Named, key: Key, nominal: Array) -> tuple[Array, Array]:
        """The Down and Up histograms."""
        stem = item.histograms.get(key, item.name)
        down = self.shapes.read(rule, *key, stem + "Down").values
        up = self.shapes.read(rule, *key, stem + "Up").values
        if not len(down) == len(up) == len(nominal) or min(down.sum(), up.sum(), nominal.sum()) <= 0:
            raise InputError(f"the histograms of {stem!r} need the nominal's bins and positive sums")
        return down, up
