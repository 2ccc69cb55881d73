"""Combine's autoMCStats: which parameters a channel gets for the statistical errors of its templates."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from templfit.base.arrays import Array
from templfit.expression import parse
from templfit.model.channels import Channel
from templfit.model.parameters import ParameterSet, uniform, unit_gaussian
from templfit.model.samples import Sample

_REACH = 7.0
_SEVEN_SIGMA_TAIL = 1.279812543885835e-12


@dataclass
class BinErrors:
    """Parameter names by bin, or by (sample position, bin)."""

    errors: Array
    parameters: list[ParameterSet] = field(default_factory=list)
    pooled: dict[int, str] = field(default_factory=dict)
    gaussian: dict[tuple[int, int], str] = field(default_factory=dict)
    poisson: dict[tuple[int, int], tuple[str, float]] = field(default_factory=dict)


def plan_bin_errors(channel: Channel, start: Mapping[str, float]) -> BinErrors:
    options, samples = channel.spec["auto_mc_stats"], channel.samples
    contents = np.array([np.maximum(sample.nominal, sample.spec.get("floor", -np.inf)) for sample in samples])
    errors = np.array([sample.spec.get("errors", np.zeros(channel.bins)) for sample in samples], float)
    counted = [options.get("include_signal", False) or not sample.spec.get("signal") for sample in samples]
    scales = np.array([_initial_scale(sample, start) for sample in samples])[:, None] * np.array(counted)[:, None]
    totals, variances = (scales * contents).sum(axis=0), np.square(scales * errors).sum(axis=0)
    plan = BinErrors(errors)
    for position in np.flatnonzero(variances).tolist():
        name = f"{options.get('prefix', 'prop_bin' + channel.name)}_bin{position}"
        if _effective_count(totals[position], variances[position]) > options["threshold"]:
            plan.pooled[position] = name
            plan.parameters.append(unit_gaussian(name, "mcstat", _REACH))
            continue
        for row in np.flatnonzero(errors[:, position]).tolist():
            own, content, error = f"{name}_{samples[row].name}", contents[row, position], errors[row, position]
            count = _effective_count(content, error**2)
            if content >= 0.999 * error and count <= options["threshold"]:
                plan.poisson[row, position] = own, count
                plan.parameters.append(_poisson_count(own, count))
            else:
                plan.gaussian[row, position] = own
                plan.parameters.append(unit_gaussian(own, "mcstat", _REACH))
    return plan


def _initial_scale(sample: Sample, start: Mapping[str, float]) -> float:
    scale = 1.0
    for modifier in sample.others:
        if modifier["type"] in ("normfactor", "lumi"):
            scale *= start[modifier["name"]]
        elif modifier["type"] == "formula" and isinstance(modifier["data"], str):
            scale *= parse(modifier["data"]).evaluate(start)
    return scale


def _effective_count(content: float, variance: float) -> float:
    return float(np.floor(content**2 / max(variance, 1e-200) + 0.5))


def _poisson_count(name: str, count: float) -> ParameterSet:
    from scipy.special import gammainccinv

    high = float(gammainccinv(count + 1, _SEVEN_SIGMA_TAIL))
    return uniform(
        name, "mcstat", count, 0.0, high, open_above=True, constraint="poisson", auxdata=[count], factors=[1.0]
    )
