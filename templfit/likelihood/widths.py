"""The widths of the per-bin factors that some samples carry, for other yields of those samples."""

from collections.abc import Mapping

import numpy as np

from templfit.base.arrays import Array, joined, starts_of
from templfit.model.declared_model import DeclaredModel
from templfit.model.modifiers.gammas import Gammas, pooled, relative_errors, with_widths
from templfit.model.modifiers.modifier import Use
from templfit.model.parameters import ParameterSet
from templfit.model.samples import SampleKey
from templfit.model.settings import configured

_ROUNDING = 1e-14  # of a width: a sample that has its factors to itself changes them no more


class Widths:
    """A *component* is one bin of one of these parameters. Those of all are laid end to end."""

    def __init__(self, workspace: DeclaredModel, entries: Mapping[SampleKey, slice]) -> None:
        """``entries`` has the place of each sample in the yields that will be given."""
        uses = _uses(workspace, entries)
        self._settings = {setting.name: setting for setting in workspace.parameter_settings}
        self._defaults = [type(found[0].modifier).parameter(name, found) for name, found in uses.items()]
        self._starts = starts_of([item.size for item in self._defaults]).tolist()
        self._other_totals = np.zeros(self._starts[-1])
        self._other_variances = np.zeros(self._starts[-1])
        components = []
        sources = []
        errors = []
        nominals = []
        for item, start in zip(self._defaults, self._starts, strict=False):
            for use in uses[item.name]:
                place = start + item.offsets[use.channel] + np.arange(use.template.bins)
                if span := entries.get((use.channel, use.sample)):
                    components.append(place)
                    sources.append(np.arange(span.start, span.stop))
                    errors.append(np.array(use.modifier.data, float))
                    nominals.append(use.template.nominal)
                else:
                    totals, variances = pooled([use])
                    self._other_totals[place] += totals
                    self._other_variances[place] += variances
        self._components = joined(components, int)
        self._sources = joined(sources, int)
        self._errors = joined(errors, float)
        self._widths = self._widths_for(joined(nominals, float), self._errors)

    def changed_sets(self, yields: Array, ratios: Array) -> list[ParameterSet]:
        """The parameters whose widths are no longer the same."""
        if not self._defaults:
            return []
        widths = self._widths_for(yields[self._sources], self._errors * ratios[self._sources])
        has_changed = np.logical_or.reduceat(np.abs(widths - self._widths) > _ROUNDING * widths, self._starts[:-1])
        listed = widths.tolist()
        changed = []
        for number in np.flatnonzero(has_changed).tolist():
            defaults = with_widths(self._defaults[number], listed[self._starts[number] : self._starts[number + 1]])
            changed.append(configured(defaults, self._settings.get(defaults.name)))
        return changed

    def _widths_for(self, yields: Array, errors: Array) -> Array:
        size = self._starts[-1]
        totals = self._other_totals + np.bincount(self._components, yields, size)
        return relative_errors(totals, self._other_variances + np.bincount(self._components, errors**2, size))


def _uses(workspace: DeclaredModel, entries: Mapping[SampleKey, slice]) -> dict[str, list[Use[Gammas]]]:
    """By name, all uses of the factors that one of the samples carries, in the order that numbers their components."""
    uses: dict[str, list[Use[Gammas]]] = {}
    for channel in sorted(workspace.channels, key=lambda channel: channel.name):
        for sample in channel.samples:
            for modifier in sample.others:
                if isinstance(modifier, Gammas):
                    use = Use(modifier, channel.name, sample.name, sample.template(channel.bins))
                    uses.setdefault(modifier.name, []).append(use)
    return {name: found for name, found in uses.items() if any((use.channel, use.sample) in entries for use in found)}
