"""Where a model does not describe its data, in sentences for the top of the page."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from templfit.base import normal
from templfit.base.arrays import Array
from templfit.base.errors import counted, listing
from templfit.base.tables import rounded_pull, significant, with_error
from templfit.infer.gof import GoodnessResult
from templfit.infer.survey import Survey
from templfit.infer.yields import TOTAL, ChannelYields
from templfit.plot.layers import sum_row

_RARE_TAIL = normal.cdf(-3.0)  # A sound model has so large a deviation in one report of 370.
_POOR_FIT = 0.01  # a p-value
_MOST_CHANNELS = 3
_MOST_SOURCES = 3
_TINY = 1e-9  # events, and their variance per event; it keeps logarithms finite


class Trouble(NamedTuple):
    title: str
    text: str


def troubles(survey: Survey) -> Iterator[Trouble]:
    results = survey.results
    if (goodness := results.get("goodness of fit")) and goodness.p_value < _POOR_FIT:
        yield Trouble("Poor fit", _poor_fit(goodness))
    if text := _large_pulls(survey):
        yield Trouble("Large pulls", text)
    if yields := results.get("post-fit yields"):
        yield from _unfitted_disagreements(yields.channels)


def sources_text(sources: Sequence[str], results: Collection[str]) -> str:
    """Which of the ``results`` have a warning, in few words."""
    others = [name for name in results if name not in sources and name != "pre-fit yields"]
    if len(sources) <= max(_MOST_SOURCES, len(others)):
        return ", ".join(sources)
    return f"all fits except {', '.join(others)}" if others else "all fits"


def _threshold(trials: int) -> float:
    """The sigmas that the largest of so many deviations exceeds as rarely as a single one exceeds 3."""
    return -normal.quantile(_RARE_TAIL / max(trials, 1))


def _surprise(chi_square: float, bins: int) -> float:
    """About -2 ln p, for a chi-square above its mean. The p-value itself may underflow."""
    return chi_square - bins * (1 + math.log(chi_square / bins))


def _poor_fit(goodness: GoodnessResult) -> str:
    parts = {name: part for name, part in goodness.channels.items() if part > goodness.bins[name]}
    worst = sorted(parts, key=lambda name: -_surprise(parts[name], goodness.bins[name]))[:_MOST_CHANNELS]
    text = (
        f"p = {significant(goodness.p_value, 2)}. The saturated statistic is {goodness.statistic:.1f} for "
        f"{counted(goodness.ndof, 'degree')} of freedom, with {goodness.constraints:.1f} from the constraints."
    )
    named = [f"{name} ({parts[name]:.1f} in {counted(goodness.bins[name], 'bin')})" for name in worst]
    return f"{text} Fitted worst: {', '.join(named)}." if named else text


def _large_pulls(survey: Survey) -> str:
    fixed = set(survey.results["fit"].fixed) if survey.pulls else set()
    pulls = {label: pull for label, pull in survey.pulls.items() if label not in fixed}
    threshold = _threshold(len(pulls))
    large = sorted((label for label in pulls if abs(pulls[label]) > threshold), key=lambda label: -abs(pulls[label]))
    if not large:
        return ""
    named = [f"{label} ({rounded_pull(pulls[label], '+')})" for label in large]
    return f"{listing(named)}. Among {counted(len(pulls), 'pull')}, chance hardly gives one beyond {threshold:.1f}."


class _Comparison(NamedTuple):
    """Data that were not fitted beside their prediction, in some bins or sums of bins."""

    places: list[str]
    data: Array
    predicted: Array
    errors: Array
    data_errors: Array  # 0 for counts

    def sigmas(self) -> Array:
        """From the likelihood ratio of a count whose mean has an error, or else from Gaussian errors."""
        mean = np.maximum(self.predicted, _TINY)
        variance = np.maximum(self.errors**2, _TINY * mean)
        count = self.data
        with np.errstate(all="ignore"):
            of_count = xlogy(count, count * (mean + variance) / (mean**2 + count * variance))
            of_mean = mean**2 / variance * np.log1p(variance * (count - mean) / (mean * (mean + variance)))
            gaussian = np.abs(count - self.predicted) / np.hypot(self.errors, self.data_errors)
        sigmas: Array = np.where(self.data_errors > 0, gaussian, np.sqrt(2 * np.abs(of_count - of_mean)))
        return np.where(np.isnan(sigmas), 0.0, sigmas)


def _comparison(channel: ChannelYields) -> _Comparison:
    """Each bin that is shown but not fitted, and the whole channel if that is all of them."""
    bins = np.flatnonzero(channel["masked"] & ~np.isnan(channel["data"]))
    total = sum_row(channel, TOTAL)
    data_errors = np.array(channel.get("data_errors") or np.zeros(len(channel["data"])))
    columns = np.array([channel["data"], total["values"], total["errors"], data_errors])[:, bins]
    places = [f"bin {position}" for position in bins]
    if len(bins) == len(channel["data"]) > 1:
        sums = [channel["data"].sum(), total["total"], total["total_error"], np.linalg.norm(data_errors)]
        columns = np.column_stack([columns, np.array(sums)])
        places.append("all bins")
    return _Comparison(places, *columns)


def _unfitted_disagreements(channels: Sequence[ChannelYields]) -> Iterator[Trouble]:
    comparisons = {channel["name"]: _comparison(channel) for channel in channels if channel["masked"].any()}
    threshold = _threshold(sum(len(comparison.places) for comparison in comparisons.values()))
    for name, comparison in comparisons.items():
        sigmas = comparison.sigmas()
        if sigmas.max(initial=0) > threshold:
            worst = sigmas.argmax()
            prediction = with_error(comparison.predicted[worst], comparison.errors[worst])
            yield Trouble(
                "Disagreement outside the fit",
                f"channel {name}, {comparison.places[worst]}: the data are {comparison.data[worst]:g} "
                f"and the prediction is {prediction} ({sigmas[worst]:.1f} sigma).",
            )
