"""Distributions of test statistics and of toy fits."""

from typing import NamedTuple, Unpack, assert_never

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import chdtrc, chdtri, ndtr

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.tables import significant
from templfit.infer import asymptotics
from templfit.infer.global_significance import GlobalSignificanceResult
from templfit.infer.gof import GoodnessResult, ToyGoodnessResult
from templfit.infer.hypotest import HypotestResult, ToyHypotestResult
from templfit.infer.significance import SignificanceResult, ToySignificanceResult
from templfit.infer.statistic import StatisticResult
from templfit.infer.study import StudyResult, pulls_and_distances
from templfit.plot.bands import CLS
from templfit.plot.canvas import Look, drawing
from templfit.plot.counts import centres_of
from templfit.plot.styles import BLUE, GREY, RED
from templfit.plot.texts import p_text

Test = HypotestResult | ToyHypotestResult | SignificanceResult | StatisticResult | GoodnessResult

_BINS = 50
_TAIL = 1e-4  # of a chi-square distribution, which is left out on either side
_LEAST_RANGE = 9  # of a statistic: three sigmas
_MOST_SIGMAS = 30
_MOST_STUDIED = 8
_LARGEST_PULL = 5
_NAMES = {
    "qtilde": r"$\tilde q_\mu$",
    "q": r"$q_\mu$",
    "q0": "$q_0$",
    "t": r"$t_\mu$",
    "ttilde": r"$\tilde t_\mu$",
    "lep": r"$-2\,\ln Q$",
    "tevatron": r"$-2\,\ln Q$",
    "saturated": "Saturated statistic",
}
_LABELS = {"signal": "With signal", "background": "Without signal", "best fit": "Best fit"}


class _Distributions(NamedTuple):
    edges: Array
    shares: dict[str, Array]  # by hypothesis, the probability of each bin


def statistic(result: Test, **look: Unpack[Look]) -> Figure:
    """The distribution of the test statistic, from toys or from the asymptotic formulas, with the p-values shaded."""
    name = "saturated" if isinstance(result, GoodnessResult) else result.settings.get("test_stat", "q0")
    observed = _observed(result)
    from_toys = _from_toys(result, observed)
    edges, shares = from_toys or _from_formulas(result, name, observed if observed < np.inf else 0.0)
    is_lower_tail = isinstance(result, ToySignificanceResult) and result.context.sign < 0
    tail = np.minimum(edges, observed) if is_lower_tail else np.maximum(edges, observed)
    with drawing(result.settings, look) as canvas:
        (ax,) = canvas.axes(8)
        for hypothesis, heights in shares.items():
            colour = RED if hypothesis == "signal" else BLUE
            line = "--" if hypothesis != "signal" and len(shares) > 1 else "-"
            ax.stairs(heights, edges, color=colour, linestyle=line, linewidth=1.6, label=_LABELS[hypothesis])
            if not result.expected_only:
                ax.stairs(heights, np.nan_to_num(tail), fill=True, color=colour, alpha=0.3)
        if not result.expected_only:
            ax.axvline(min(observed, edges[-1]), color="black", label="Observed")
        heights = np.concatenate(list(shares.values()))
        ax.set(yscale="log", ylim=(max(heights[heights > 0].min() / 2, 1e-10), 2 * heights.max()), title=_title(result))
        ax.set(xlabel=_NAMES[name], ylabel="Fraction of toys / bin" if from_toys else "Probability / bin")
        canvas.legend(ax)
    return canvas.figure


def _observed(result: Test) -> float:
    match result:
        case HypotestResult() | ToyHypotestResult() | ToySignificanceResult():
            return result.q
        case SignificanceResult():
            return result.z**2
        case StatisticResult():
            return result.value
        case GoodnessResult():
            return result.statistic
    assert_never(result)


def _from_toys(result: Test, observed: float) -> _Distributions | None:
    if not isinstance(result, ToyHypotestResult | ToySignificanceResult | ToyGoodnessResult) or not result.toys:
        return None
    every = np.append(np.concatenate(list(result.toys.values())), observed)
    edges = np.histogram_bin_edges(every[np.isfinite(every)], _BINS)
    shares = {}
    for hypothesis, values in result.toys.items():
        counts, _ = np.histogram(values[~np.isnan(values)].clip(edges[0], edges[-1]), edges)
        shares[hypothesis] = counts / len(values)
    return _Distributions(edges, shares)


def _chi_square(ndof: int, observed: float) -> _Distributions:
    if ndof < 1:
        raise InputError("without a degree of freedom, the statistic has no distribution to show")
    low = min(float(chdtri(ndof, 1 - _TAIL)), 0.9 * observed)
    high = max(float(chdtri(ndof, _TAIL)), 1.1 * observed)
    edges = np.linspace(low, high, _BINS + 1)
    return _Distributions(edges, {"best fit": -np.diff(chdtrc(ndof, edges))})


def _from_formulas(result: Test, name: str, observed: float) -> _Distributions:
    if isinstance(result, GoodnessResult):
        return _chi_square(result.ndof, observed)
    asimov = result.q_asimov if isinstance(result, HypotestResult | StatisticResult) else 0.0
    reach = max(observed, _LEAST_RANGE)
    if isinstance(result, HypotestResult):
        hypotheses = ["signal", "background"]
        if asimov < np.inf:
            reach = max(reach, (np.sqrt(asimov) + 2) ** 2)
    else:
        hypotheses = ["background" if name == "q0" else "signal"]
    edges = np.linspace(0, 1.2 * reach, _BINS + 1)
    if name.startswith("t"):
        tails = [np.array([asymptotics.two_sided_p(edge, np.sqrt(asimov)) for edge in edges])]
    else:
        q_asimov = asimov if asimov < np.inf else 0.0
        tails = list(np.exp([asymptotics.log_tails(edge, q_asimov, name.endswith("tilde")) for edge in edges]).T)
    shares = {hypothesis: -np.diff([1, *tail[1:]]) for hypothesis, tail in zip(hypotheses, tails, strict=False)}
    return _Distributions(edges, shares)


def _sigmas(z: float, is_bound: bool) -> str:
    return f"Z {'>' if is_bound else '='} {z:.2f}"


def _title(result: Test) -> str:
    match result:
        case HypotestResult() | ToyHypotestResult():
            if result.expected_only:
                return f"Expected at {result.poi_value:g}"
            cls = p_text(result.cls, isinstance(result, ToyHypotestResult) and result.cls_is_bound)
            clsb = significant(result.clsb)
            return rf"{CLS} {cls}, $\mathrm{{CL_{{s+b}}}}$ = {clsb}, $\mathrm{{CL_b}}$ = {significant(result.clb)}"
        case SignificanceResult():
            is_bound = isinstance(result, ToySignificanceResult) and result.p0_is_bound
            if result.expected_only:
                return f"Expected {_sigmas(result.z_expected, is_bound)}"
            return f"$p_0$ {p_text(result.p0, is_bound)}, {_sigmas(result.z, is_bound)}"
        case StatisticResult() | GoodnessResult():
            return f"p {p_text(result.p_value, isinstance(result, ToyGoodnessResult) and result.p_is_bound)}"
    assert_never(result)


def local_significance(result: GlobalSignificanceResult, **look: Unpack[Look]) -> Figure:
    """The local p-value along the scan of a global significance."""
    order = np.argsort(result.values)
    most_sigmas = min(max(*result.local_z, 2.2) + 0.4, _MOST_SIGMAS)
    with drawing(result.settings, look) as canvas:
        (ax,) = canvas.axes(6.4)
        ax.plot(np.array(result.values)[order], ndtr(-np.array(result.local_z)[order]), "o-", color="black")
        for sigmas in range(1, int(most_sigmas) + 1):
            p_value = float(ndtr(-sigmas))
            ax.axhline(p_value, color=GREY, linestyle="--", linewidth=0.8)
            ax.annotate(rf" {sigmas}$\sigma$", (1, p_value), xycoords=("axes fraction", "data"), va="center")
        ax.set(yscale="log", ylim=(ndtr(-most_sigmas), 1), xlabel=canvas.parameter(result.over), ylabel="Local $p_0$")
        ax.set_title(f"Global $p_0$ {p_text(result.p0, result.p0_is_bound)}, {_sigmas(result.z, result.p0_is_bound)}")
    return canvas.figure


def study(result: StudyResult, **look: Unpack[Look]) -> Figure:
    """For each parameter of a toy study, its pulls and the coverage of its intervals at every level."""
    names = list(result.parameters)[:_MOST_STUDIED]
    (toys,) = result.toys.values()
    with drawing(result.settings, look) as canvas:
        axes = canvas.axes(10, 3.4 * len(names), len(names), 2)
        for position, (name, left, right) in enumerate(zip(names, axes[::2], axes[1::2], strict=True)):
            summary = result.parameters[name]
            values, errors, rises = toys[:, :, position].T
            pulls, distances = pulls_and_distances(values - summary["truth"], errors, rises)
            _draw_toy_pulls(left, pulls)
            left.set_xlabel(f"Pull of {canvas.parameter(name)}")
            left.set_title(f"Mean {summary['pull_mean']:.2f}, width {summary['pull_width']:.2f}")
            _draw_coverage(right, distances)
            right.set_title(f"{summary['coverage']:.1%} at {result.cl:.1%}")
        canvas.legend(axes[0])
    return canvas.figure


def _draw_toy_pulls(ax: Axes, pulls: Array) -> None:
    edges = np.linspace(-_LARGEST_PULL, _LARGEST_PULL, 41)
    counts, _ = np.histogram(pulls.clip(-_LARGEST_PULL, _LARGEST_PULL), edges)
    ax.stairs(counts, edges, color="black", linewidth=1.6, label="Toys")
    ax.plot(centres_of(edges), len(pulls) * np.diff(ndtr(edges)), "--", color=RED, label="Ideal")
    ax.set_ylabel("Toys / bin")


def _draw_coverage(ax: Axes, distances: Array) -> None:
    levels = np.linspace(0.01, 0.99, 99)
    covered = np.searchsorted(np.sort(distances), chdtri(1, 1 - levels), "right")
    ax.plot(levels, covered / max(len(distances), 1), color="black")
    ax.plot([0, 1], [0, 1], "--", color=RED)
    ax.set(xlabel="Confidence level", ylabel="Coverage", xlim=(0, 1), ylim=(0, 1))
