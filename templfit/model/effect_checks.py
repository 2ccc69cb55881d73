"""Whether the effects of a user's own modifiers fit their samples and parameters."""

from collections.abc import Iterable, Sequence
from typing import assert_never

from templfit.base.errors import Findings, InputError, suggest
from templfit.base.shipping import is_ours
from templfit.model.channels import Channel
from templfit.model.declared import Declared
from templfit.model.effects import (
    BinFactors,
    Effect,
    Factor,
    FormulaFactors,
    NormVariations,
    ShapeVariations,
    TemplateSum,
)


def check_effects(channels: Sequence[Channel], declared: Declared, findings: Findings) -> None:
    for channel in channels:
        for sample in channel.samples:
            for modifier in sample.others:
                if is_ours(type(modifier)):
                    continue
                try:
                    _check(modifier.effect(sample.template(channel.bins)), channel, declared)
                except InputError as error:
                    findings.fault(channel.place(sample, modifier.name), str(error))


def _check(effect: Effect, channel: Channel, declared: Declared) -> None:
    if not isinstance(effect, Effect):
        raise InputError(f"its effect is a {type(effect).__name__}, and none of templfit.model.effects")
    match effect:
        case Factor(name):
            _require_scalars([name], declared)
        case FormulaFactors(formulas):
            if len(formulas) != 1:
                _require_bins([len(formulas)], channel)
            _require_known([name for formula in formulas for name in formula.names], declared)
        case BinFactors(name):
            _require_components(name, channel, declared)
        case TemplateSum(base, weights, templates):
            if len(weights) != len(templates):
                raise InputError(f"its effect has {len(weights)} weights for {len(templates)} templates")
            _require_bins([len(base), *map(len, templates)], channel)
            _require_known([name for weight in weights for name in weight.names], declared)
        case NormVariations(names):
            _require_scalars(names, declared)
        case ShapeVariations(names, hi, lo):
            _require_bins([*map(len, hi), *map(len, lo)], channel)
            _require_scalars(names, declared)
        case _:
            assert_never(effect)


def _require_bins(sizes: Iterable[int], channel: Channel) -> None:
    for size in sizes:
        if size != channel.bins:
            hint = "to lose bins, its class needs the method with_bins"
            raise InputError(f"its effect has {size} bins but the sample has {channel.bins}; {hint}")


def _require_known(names: Iterable[str], declared: Declared) -> None:
    for name in names:
        if name not in declared.components and name not in declared.formulas:
            raise InputError(f"its effect uses {name!r}, which is not a parameter{suggest(name, declared.components)}")


def _require_scalars(names: Sequence[str], declared: Declared) -> None:
    for name in names:
        is_scalar = name in declared.sets and declared.sets[name].size == 1
        if not is_scalar and name not in declared.formulas:
            raise InputError(f"its effect uses {name!r}, which is not a single parameter")


def _require_components(name: str, channel: Channel, declared: Declared) -> None:
    parameter = declared.sets.get(name)
    if parameter is not None and parameter.per_bin:
        first = parameter.offsets.get(channel.name, 0)
        last_used = first + channel.bins
        if last_used == parameter.size or (parameter.offsets and last_used < parameter.size):
            return
    raise InputError(f"its effect needs a parameter with a component for each of {channel.bins} bins; see bin_factors")
