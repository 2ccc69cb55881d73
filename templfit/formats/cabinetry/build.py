"""The workspace that cabinetry makes of a config."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose, located
from templfit.base.files import PathLike
from templfit.base.lists import as_list
from templfit.edit.builder import Builder
from templfit.edit.editing import names_of
from templfit.edit.histograms import without_flow
from templfit.edit.running_medians import smoothed_353qh_twice
from templfit.expression.from_python import from_python
from templfit.expression.of_events import EventFormula, parse_of_events
from templfit.formats.cabinetry.config import (
    Config,
    Limited,
    Names,
    Region,
    Sample,
    Systematic,
    Template,
    is_among,
    read_config,
)
from templfit.formats.filling import Binning, Variation
from templfit.formats.orders import Order, Orders
from templfit.model.declared_model import DeclaredModel

_NOMINAL = Template()


class _Cell(NamedTuple):
    """A sample in a region."""

    region: Region
    sample: Sample


def build_from_cabinetry(path: PathLike, workers: int | None, scheduler: object) -> DeclaredModel:
    config = read_config(path)
    with located(str(path)):
        _check_names(config)
    with Orders(Path(path).parent) as orders:
        build = _Build(config, str(path), orders)
    orders.read_trees(workers, scheduler)
    return build.finished()


def _check_names(config: Config) -> None:
    if sum(sample.data for sample in config.samples) != 1:
        raise InputError("exactly one sample must have 'Data: True'")
    smoothings = [systematic.smoothing for systematic in config.systematics if systematic.smoothing]
    of_samples = [Limited(regions=sample.regions) for sample in config.samples]
    for limited in (*config.norm_factors, *config.systematics, *smoothings, *of_samples):
        for name in as_list(limited.regions):
            choose("region", name, names_of(config.regions))
        for name in as_list(limited.samples):
            choose("sample", name, names_of(config.samples))


class _Build:
    def __init__(self, config: Config, source: str, orders: Orders) -> None:
        self._config = config
        self._source = source
        self._orders = orders
        everywhere = [_Cell(region, sample) for region in config.regions for sample in config.samples]
        self._cells = [
            cell for cell in everywhere if cell.sample.data or is_among(cell.region.name, cell.sample.regions)
        ]
        self._nominal = {cell: self._order(cell, _NOMINAL) for cell in self._cells}
        self._varied = {
            (cell, template): self._order(cell, template, systematic)
            for cell, systematic in self._effects()
            if systematic.type == "NormPlusShape"
            for template in (systematic.up, systematic.down)
            if not template.symmetrize
        }

    def _effects(self) -> Iterator[tuple[_Cell, Systematic]]:
        for cell in self._cells:
            for systematic in self._config.systematics:
                if not cell.sample.data and systematic.covers(*cell):
                    yield cell, systematic

    def _place(self, cell: _Cell, systematic: Systematic | None = None) -> str:
        place = f"{self._source}: region {cell.region.name!r}, sample {cell.sample.name!r}"
        return f"{place}, systematic {systematic.name!r}" if systematic else place

    def _order(self, cell: _Cell, template: Template, systematic: Systematic | None = None) -> Order:
        region, sample = cell
        general = self._config.general
        place = self._place(cell, systematic)
        with located(place):
            paths = _expanded([general.input_path], "RegionPath", _first(template.region_path, region.region_path))
            paths = _expanded(paths, "SamplePath", template.sample_path or sample.sample_path)
            paths = _expanded(paths, "VariationPath", _first(template.variation_path, general.variation_path))
            tree = template.tree or sample.tree
            if tree is None:
                if len(paths) != 1 or ":" not in paths[0]:
                    raise InputError("give a 'Tree', or one path of the form 'file.root:histogram'")
                file, _, name = paths[0].rpartition(":")
                return self._orders.of_histograms([file], name)
            variables = _formulas(template.variable or region.variable)
            if not variables:
                raise InputError("a region that is filled from trees needs a 'Variable'")
            binning = Binning(
                variables, (region.binning,), _formulas(template.filter or sample.filter or region.filter)
            )
            variation = Variation(_formulas(template.weight or sample.weight))
            return self._orders.of_trees(paths, tree, binning, variation, place)

    def finished(self) -> DeclaredModel:
        general = self._config.general
        builder = Builder(poi=general.poi, overflow="drop", source=self._source)
        for cell in self._cells:
            if cell.sample.data:
                builder.add_channel(cell.region.name, self._orders[self._nominal[cell]])
        for cell in self._cells:
            if not cell.sample.data:
                self._add_sample(builder, cell)
        for cell, systematic in self._effects():
            self._add_effect(builder, cell, systematic)
        self._set_parameters(builder)
        return builder.declared_model()

    def _add_sample(self, builder: Builder, cell: _Cell) -> None:
        region, sample = cell
        histogram = self._orders[self._nominal[cell]]
        factors = [factor.name for factor in self._config.norm_factors if factor.covers(*cell)]
        builder.add_sample(region.name, sample.name, histogram, normfactors=factors, mc_stats=False)
        if not sample.disable_staterror and histogram.variances is not None:
            errors = np.sqrt(without_flow(histogram.variances, "drop")).tolist()
            name = f"staterror_{region.name.replace(' ', '-')}"
            builder.add_modifier(name, "staterror", errors, channels=region.name, samples=sample.name)

    def _add_effect(self, builder: Builder, cell: _Cell, systematic: Systematic) -> None:
        with located(self._place(cell, systematic)):
            if systematic.type == "Normalization":
                effect = _normalisation(systematic)
            else:
                effect = self._normalisation_and_shape(cell, systematic)
        name = systematic.modifier_name or systematic.name
        region, sample = cell
        builder.add_normsys(name, effect.hi, effect.lo, channels=region.name, samples=sample.name)
        if effect.shapes is not None:
            builder.add_modifier(name, "histosys", effect.shapes, channels=region.name, samples=sample.name)

    def _normalisation_and_shape(self, cell: _Cell, systematic: Systematic) -> "_Effect":
        """Without a down template, the factor and the normalised shape are mirrored each on its own."""
        if systematic.up.symmetrize:
            raise InputError("only 'Down' can have 'Symmetrize'")
        nominal = without_flow(self._orders[self._nominal[cell]].values, "drop")

        def factor_and_shape(template: Template) -> tuple[float, Array]:
            varied = without_flow(self._orders[self._varied[cell, template]].values, "drop")
            if varied.shape != nominal.shape:
                raise InputError("the histogram's bins are not those of the nominal one")
            if not (nominal.sum() and varied.sum()):
                raise InputError("the nominal or a variation is empty, so it cannot be normalised")
            factor = float(varied.sum() / nominal.sum())
            if systematic.smoothing and systematic.smoothing.covers(*cell):
                varied = _smoothed(varied, nominal)
            return factor, varied * (nominal.sum() / varied.sum())

        hi, hi_shape = factor_and_shape(systematic.up)
        is_mirrored = systematic.down.symmetrize
        lo, lo_shape = (2 - hi, 2 * nominal - hi_shape) if is_mirrored else factor_and_shape(systematic.down)
        shapes = {"hi_data": hi_shape.tolist(), "lo_data": lo_shape.tolist()}
        return _Effect(hi, lo, shapes if len(nominal) > 1 else None)

    def _set_parameters(self, builder: Builder) -> None:
        settings: dict[str, dict[str, object]] = {}
        for fixed in self._config.general.fixed:
            settings[fixed.name] = {"inits": [fixed.value], "fixed": True}
        for factor in self._config.norm_factors:
            if factor.nominal is not None:  # It goes before the value at which the factor is fixed.
                settings.setdefault(factor.name, {})["inits"] = [factor.nominal]
            if factor.bounds is not None:
                settings.setdefault(factor.name, {})["bounds"] = [factor.bounds]
        for name, setting in settings.items():
            builder.set_parameter(name, **setting)


class _Effect(NamedTuple):
    hi: float
    lo: float
    shapes: dict[str, list[float]] | None = None  # the data of a histosys


def _normalisation(systematic: Systematic) -> _Effect:
    if systematic.up.normalization is None or systematic.down.normalization is None:
        raise InputError("'Up' and 'Down' each need a 'Normalization'")
    return _Effect(1 + systematic.up.normalization, 1 + systematic.down.normalization)


def _smoothed(varied: Array, nominal: Array) -> Array:
    if not nominal.all():
        raise InputError("the nominal has an empty bin, so the ratio to it cannot be smoothed")
    smoothed: Array = nominal * smoothed_353qh_twice(varied / nominal)
    return smoothed


def _first(override: str | None, usual: str | None) -> str | None:
    """An empty path overrides too."""
    return usual if override is None else override


def _expanded(paths: list[str], key: str, values: Names | None) -> list[str]:
    placeholder = f"{{{key}}}"
    if placeholder not in paths[0]:
        return paths
    if values is None or values == ():
        raise InputError(f"the 'InputPath' needs a {key!r}")
    return [path.replace(placeholder, value) for path in paths for value in as_list(values)]


def _formulas(text: str | None) -> tuple[EventFormula, ...]:
    return () if text is None else (replace(parse_of_events(from_python(text)), text=text),)
