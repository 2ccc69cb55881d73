"""Combine's autoMCStats: which parameters a channel gets for the statistical errors of its templates."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from immutabledict import immutabledict

from templfit.base.arrays import Array
from templfit.model.channels import AutoMCStats, BinChoice, Channel
from templfit.model.effects import Factor, FormulaFactors
from templfit.model.parameters import ParameterSet, alike, unit_gaussian
from templfit.model.parts import read_only
from templfit.model.samples import Sample

MCSTAT = "mcstat"  # the type of these parameters

_REACH = 7.0  # Combine's default range, in sigmas
_SEVEN_SIGMA_TAIL = 1.279812543885835e-12
_ABOUT_ONE_EVENT = 0.999  # in errors; Combine takes a smaller content as Gaussian
_LEAST_VARIANCE = 1e-200  # stands in for a square that underflows

Cell = tuple[int, int]  # the position of a sample, and a bin


@dataclass(frozen=True, eq=False)
class BinErrors:
    errors: Array  # [samples, bins]
    parameters: tuple[ParameterSet, ...]
    pooled: Mapping[int, str]  # by bin, the parameter that all samples share
    gaussian: Mapping[Cell, str]
    poisson: Mapping[Cell, tuple[str, float]]  # with the effective number of events


def prefix_of(channel: Channel) -> str:
    """How the names of its parameters start."""
    stated = channel.auto_mc_stats.prefix if channel.auto_mc_stats else None
    return stated or f"prop_bin{channel.name}"


def pooled_counts(channel: Channel, start: Mapping[str, float], include_signal: bool) -> dict[int, float]:
    """The effective number of events of all samples together, in each bin that has an error."""
    scales = np.zeros((len(channel.samples), 1))
    for row, sample in enumerate(channel.samples):
        if include_signal or not sample.signal:
            scales[row] = _initial_scale(sample, channel.bins, start)
    totals = (scales * _contents_of(channel)).sum(axis=0)
    variances = np.square(scales * _errors_of(channel)).sum(axis=0)
    positions = np.flatnonzero(variances).tolist()
    return {position: _effective_count(totals[position], variances[position]) for position in positions}


def _choices(channel: Channel, options: AutoMCStats, start: Mapping[str, float]) -> dict[int, BinChoice]:
    """Of the bins that get parameters."""
    if options.choices is not None:
        return {position: choice for position, choice in enumerate(options.choices) if choice != "none"}
    counts = pooled_counts(channel, start, bool(options.include_signal))
    return {position: "pooled" if count > options.threshold else "separate" for position, count in counts.items()}


def plan_bin_errors(channel: Channel, start: Mapping[str, float]) -> BinErrors:
    options = channel.auto_mc_stats
    assert options is not None
    samples = channel.samples
    contents = _contents_of(channel)
    errors = _errors_of(channel)

    parameters = []
    pooled = {}
    gaussian = {}
    poisson = {}
    for position, choice in _choices(channel, options, start).items():
        bin_name = f"{prefix_of(channel)}_bin{position}"
        if choice == "pooled":
            pooled[position] = bin_name
            parameters.append(unit_gaussian(bin_name, MCSTAT, _REACH))
            continue
        for row in np.flatnonzero(errors[:, position]).tolist():
            cell = (row, position)
            name = f"{bin_name}_{samples[row].name}"
            count = _effective_count(contents[cell], errors[cell] ** 2)
            if contents[cell] >= _ABOUT_ONE_EVENT * errors[cell] and count <= options.threshold:
                poisson[cell] = (name, count)
                parameters.append(_poisson_count(name, count))
            else:
                gaussian[cell] = name
                parameters.append(unit_gaussian(name, MCSTAT, _REACH))
    return BinErrors(
        read_only(errors), tuple(parameters), immutabledict(pooled), immutabledict(gaussian), immutabledict(poisson)
    )


def _errors_of(channel: Channel) -> Array:
    return np.array([sample.errors or np.zeros(channel.bins) for sample in channel.samples], float)


def _contents_of(channel: Channel) -> Array:
    return np.array([_contents(sample, channel.bins) for sample in channel.samples])


def _contents(sample: Sample, bins: int) -> Array:
    return sample.floored if sample.pdf is None else sample.template(bins).nominal


def _initial_scale(sample: Sample, bins: int, start: Mapping[str, float]) -> float:
    """The product of the factors on the whole sample, apart from its variations."""
    scale = 1.0
    for effect in sample.effects(bins):
        match effect:
            case Factor(name):
                scale *= start[name]
            case FormulaFactors([formula]):
                scale *= formula.evaluate(start)
    return scale


def _effective_count(content: float, variance: float) -> float:
    return float(np.floor(content**2 / max(variance, _LEAST_VARIANCE) + 0.5))


def _poisson_count(name: str, count: float) -> ParameterSet:
    from scipy.special import gammainccinv

    high = float(gammainccinv(count + 1, _SEVEN_SIGMA_TAIL))
    free = alike(name, MCSTAT, init=count, low=0.0, high=high)
    return free.replace(open_above=True, constraint="poisson", auxdata=(count,), factors=(1.0,))
