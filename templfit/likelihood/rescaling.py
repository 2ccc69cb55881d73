"""The terms of a compiled model for other yields of some samples, made by changing only the numbers in its tables."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, starts_of
from templfit.base.errors import InputError
from templfit.base.shipping import is_ours
from templfit.edit.yields import Yields, new_total, sample_of, with_template
from templfit.likelihood.binned.retabulation import Retabulation
from templfit.likelihood.counts import Bins
from templfit.likelihood.total import Terms
from templfit.likelihood.widths import Widths
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.effects import MULTIPLYING
from templfit.model.mcstats import plan_bin_errors
from templfit.model.modifiers.modifier import YieldChange
from templfit.model.parameters import ParameterSet
from templfit.model.parts import MAX_MAGNITUDE
from templfit.model.samples import Sample, SampleKey


class _Tables(NamedTuple):
    terms: Terms
    places: Retabulation


class Rescaling:
    """For one choice of samples. An *entry* is one bin of one of them; the entries of all are laid end to end."""

    def __init__(
        self, workspace: DeclaredModel, terms: Terms, bins: Bins, pois: Sequence[str], keys: Sequence[SampleKey]
    ) -> None:
        self.keys = keys
        self._workspace = workspace
        self._terms = terms
        self._bins = bins
        self._pois = pois
        channels = workspace.channels_by_name
        self._samples = {key: sample_of(channels[key[0]], key[1]) for key in keys}
        samples = self._samples.values()
        self._is_possible = terms.categories is None and all(map(_has_plain_numbers, samples))
        if not self._is_possible:
            return
        starts = starts_of([len(sample.data) for sample in samples]).tolist()
        self._entries = dict(zip(keys, map(slice, starts, starts[1:]), strict=True))
        self._nominals = np.concatenate([sample.nominal for sample in samples])
        self._must_stay_empty = np.concatenate([_varied_from_nothing(sample) for sample in samples])
        self._widths = Widths(workspace, self._entries)
        self._correlated = {label for block in workspace.declared.blocks for label in block.labels}
        self._with_totals = [key for key, sample in self._samples.items() if sample.total is not None]
        touched = dict.fromkeys(channel for channel, _ in keys)
        self._with_bin_errors = [channels[name] for name in touched if name in workspace.declared.bin_errors]
        self._sparse = self._tables_of(terms)

    def terms_for(self, yields: Yields) -> Terms | None:
        """None if more than numbers would change, so that the model must be compiled again."""
        if not self._is_possible:
            return None
        entries = np.concatenate([yields[key] for key in self.keys])
        if entries.min() < 0 or entries[self._must_stay_empty].any():
            return None
        change = YieldChange.between(self._nominals, entries)
        if change.ratios.max() > MAX_MAGNITUDE:  # A variation could then pass the limit that compiling checks.
            return None
        terms, places = self._sparse if self._sparse.places.has_cell[change.added > 0].all() else self._dense
        totals = self._totals(yields, places)
        sets = self._changed_sets(entries, change)
        if (
            totals is None
            or sets is None
            or not all(self._keeps_bin_errors(item, yields) for item in self._with_bin_errors)
        ):
            return None
        parameters = terms.parameters.with_sets(sets) if sets else terms.parameters
        constraints = terms.constraints.with_sets(parameters, sets) if sets else terms.constraints
        return terms.with_numbers(places.changed(change, totals), parameters, constraints)

    @cached_property
    def _dense(self) -> _Tables:
        """A table leaves out empty cells. This one has all those of the samples."""
        sparse = self._terms
        terms = Terms.compile(
            self._workspace, sparse.parameters, sparse.constraints, self._bins, self._pois, dense=self._samples
        )
        return self._tables_of(terms if sparse.mask is None else terms.without(sparse.mask))

    def _tables_of(self, terms: Terms) -> _Tables:
        assert terms.binned is not None
        places = []
        for channel, sample in self.keys:
            names = [item.name for item in self._workspace.channels_by_name[channel].samples]
            places.append((self._bins.channels[channel], names.index(sample)))
        return _Tables(terms, Retabulation(terms.binned.tabulation, places))

    def _totals(self, yields: Yields, places: Retabulation) -> dict[int, float] | None:
        """By row. None if a total vanishes, or has been worked into the templates."""
        totals = {}
        for key in self._with_totals:
            row = int(places.total_rows[self._entries[key]].max())
            total = new_total(self._samples[key], yields[key])
            if row < 0 or total is None:
                return None
            totals[row] = total
        return totals

    def _changed_sets(self, entries: Array, change: YieldChange) -> list[ParameterSet] | None:
        try:
            sets = self._widths.changed_sets(entries, change.ratios)
        except InputError:  # Compiling reports it, with its place.
            return None
        known = self._terms.parameters.sets
        if any(item.constraint != known[item.name].constraint for item in sets):
            return None
        if self._correlated and any(self._correlated.intersection([item.name, *item.labels]) for item in sets):
            return None
        return sets

    @cached_property
    def _initial_values(self) -> dict[str, float]:
        return self._workspace.declared.initial_values()

    def _keeps_bin_errors(self, channel: Channel, yields: Yields) -> bool:
        """Whether ``auto_mc_stats`` chooses the same parameters."""
        samples = list(channel.samples)
        for position, sample in enumerate(channel.samples):
            if (channel.name, sample.name) in yields:
                samples[position] = with_template(sample, yields[channel.name, sample.name], sample.others)
        plan = plan_bin_errors(channel.replace(samples=tuple(samples)), self._initial_values)
        return plan.parameters == self._workspace.declared.bin_errors[channel.name].parameters


def _has_plain_numbers(sample: Sample) -> bool:
    """Whether all that the tables hold of it is in proportion to its yields."""
    has_own_kinds = not all(is_ours(type(modifier)) for modifier in sample.others)
    return sample.pdf is None and sample.nominal.min() >= 0 and not has_own_kinds


def _varied_from_nothing(sample: Sample) -> Array:
    """The empty bins in which a variation that acts as a ratio has a yield. It starts to act once they are filled."""
    shapes = sample.shapes
    has_ratios = sample.morphing == "log" or any(curve.scheme in MULTIPLYING for curve in shapes.interpolations)
    if not has_ratios:
        return np.zeros(len(sample.data), bool)
    return np.asarray(np.concatenate([shapes.hi, shapes.lo]).any(axis=0) & (sample.nominal == 0))
