"""Distributions of test statistics and of toy fits."""

from typing import Any, Unpack

import numpy as np
from matplotlib.figure import Figure
from scipy.special import chdtrc, chdtri, ndtr

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.infer import asymptotics
from templfit.infer.study import pulls_and_distances
from templfit.plot.bands import CLS
from templfit.plot.canvas import BLUE, GREY, RED, Look, drawing, expect

_BINS = 50
_NAMES = {"qtilde": r"$\tilde q_\mu$", "q": r"$q_\mu$", "q0": "$q_0$", "t": r"$t_\mu$", "ttilde": r"$\tilde t_\mu$"}
_NAMES |= {"lep": r"$-2\,\ln Q$", "tevatron": r"$-2\,\ln Q$", "saturated": "Saturated statistic"}
_LABELS = {"signal": "With signal", "background": "Without signal", "best fit": "Best fit"}
_MOST_STUDIED = 8


def _from_formulas(result: Any, statistic: str, observed: float) -> tuple[Array, dict[str, Array]]:
    """Edges, and the probability of each bin."""
    if result.kind == "gof":
        if result.ndof < 1:
            raise InputError("without a degree of freedom, the statistic has no distribution to show")
        edges = np.linspace(
            min(chdtri(result.ndof, 1 - 1e-4), 0.9 * observed),
            max(chdtri(result.ndof, 1e-4), 1.1 * observed),
            _BINS + 1,
        )
        return edges, {"best fit": -np.diff(chdtrc(result.ndof, edges))}
    asimov, tilde = getattr(result, "q_asimov", 0.0), statistic.endswith("tilde")
    edges = np.linspace(
        0,
        1.2 * max(observed, 9, (np.sqrt(asimov) + 2) ** 2 * (result.kind == "cls") if asimov < np.inf else 0),
        _BINS + 1,
    )
    if statistic.startswith("t"):
        tails = [np.array([asymptotics.two_sided_p(edge, np.sqrt(asimov)) for edge in edges])]
    else:
        tails = list(np.exp(asymptotics.log_tails(edges, asimov if asimov < np.inf else 0.0, tilde)))
    labels = ["signal", "background"] if result.kind == "cls" else ["background" if statistic == "q0" else "signal"]
    return edges, {label: -np.diff([1, *tail[1:]]) for label, tail in zip(labels, tails, strict=False)}


def _title(result: Any) -> str:
    def shown(key: str) -> str:
        is_bound = getattr(result, key.removesuffix("_value") + "_is_bound", False)
        return f"{'<' if is_bound else '='} {getattr(result, key):.3g}"

    if result.expected_only and hasattr(result, "cls"):
        return f"Expected at {result.poi_value:g}"
    if result.expected_only:
        return f"Expected Z {'>' if getattr(result, 'p0_is_bound', False) else '='} {result.z_expected:.2f}"
    if hasattr(result, "cls"):
        return (
            rf"{CLS} {shown('cls')}, $\mathrm{{CL_{{s+b}}}}$ = {result.clsb:.3g}, $\mathrm{{CL_b}}$ = {result.clb:.3g}"
        )
    return (
        f"$p_0$ {shown('p0')}, Z {'>' if '<' in shown('p0') else '='} {result.z:.2f}"
        if hasattr(result, "p0")
        else f"p {shown('p_value')}"
    )


def statistic(result: Any, **look: Unpack[Look]) -> Figure:
    """The distribution of the test statistic, from toys or from the asymptotic formulas, with the p-values shaded."""
    expect(result, "cls", "significance", "statistic", "gof", "toy cls", "toy significance", "toy gof")
    name = "saturated" if "gof" in result.kind else result.settings.get("test_stat", "q0")
    observed = next(getattr(result, key) for key in ("q", "statistic", "value", "z") if hasattr(result, key))
    observed = observed**2 if result.kind == "significance" else observed
    if toys := getattr(result, "toys", None):
        every = np.append(np.concatenate(list(toys.values())), observed)
        edges = np.histogram_bin_edges(every[np.isfinite(every)], _BINS)
        shares = {
            key: np.histogram(own[~np.isnan(own)].clip(edges[0], edges[-1]), edges)[0] / len(own)
            for key, own in toys.items()
        }
    else:
        edges, shares = _from_formulas(result, name, observed if observed < np.inf else 0.0)
    with drawing(result, **look) as canvas:
        (ax,), lower = canvas.axes(8), result.kind == "toy significance" and result.context.sign < 0
        tail = edges.clip(*((None, observed) if lower else (observed, None)))
        for key, heights in shares.items():
            colour, line = (RED, "-") if key == "signal" else (BLUE, "--" if len(shares) > 1 else "-")
            ax.stairs(heights, edges, color=colour, linestyle=line, linewidth=1.6, label=_LABELS[key])
            if not result.expected_only:
                ax.stairs(heights, np.nan_to_num(tail), fill=True, color=colour, alpha=0.3)
        if not result.expected_only:
            ax.axvline(min(observed, edges[-1]), color="black", label="Observed")
        heights = np.concatenate(list(shares.values()))
        ax.set(yscale="log", ylim=(max(heights[heights > 0].min() / 2, 1e-10), 2 * heights.max()), title=_title(result))
        ax.set(xlabel=_NAMES[name], ylabel="Probability / bin" if not toys else "Fraction of toys / bin")
        canvas.legend(ax)
    return canvas.figure


def local_significance(result: Any, **look: Unpack[Look]) -> Figure:
    """The local p-value along the scan of a global significance."""
    expect(result, "global significance")
    with drawing(result, **look) as canvas:
        (ax,), order, most = canvas.axes(6.4), np.argsort(result.values), min(max(*result.local_z, 2.2) + 0.4, 30)
        ax.plot(np.array(result.values)[order], ndtr(-np.array(result.local_z)[order]), "o-", color="black")
        for sigmas in range(1, int(most) + 1):
            ax.axhline(ndtr(-sigmas), color=GREY, linestyle="--", linewidth=0.8)
            ax.annotate(rf" {sigmas}$\sigma$", (1, ndtr(-sigmas)), xycoords=("axes fraction", "data"), va="center")
        ax.set(
            yscale="log",
            ylim=(ndtr(-most), 1),
            xlabel=canvas.name(result.over),
            ylabel="Local $p_0$",
            title=f"Global {_title(result)}",
        )
    return canvas.figure


def study(result: Any, **look: Unpack[Look]) -> Figure:
    """For each parameter of a toy study, its pulls and the coverage of its intervals at every level."""
    expect(result, "study")
    names, (toys,) = list(result.parameters)[:_MOST_STUDIED], result.toys.values()
    with drawing(result, **look) as canvas:
        axes, levels, edges = (
            canvas.axes(10, 3.4 * len(names), len(names), 2),
            np.linspace(0.01, 0.99, 99),
            np.linspace(-5, 5, 41),
        )
        for k, (name, left, right) in enumerate(zip(names, axes[::2], axes[1::2], strict=True)):
            own, (values, errors, rises) = result.parameters[name], toys[:, :, k].T
            pulls, distances = pulls_and_distances(values - own["truth"], errors, rises)
            left.stairs(np.histogram(pulls.clip(-5, 5), edges)[0], edges, color="black", linewidth=1.6, label="Toys")
            left.plot((edges[:-1] + edges[1:]) / 2, len(pulls) * np.diff(ndtr(edges)), "--", color=RED, label="Ideal")
            left.set(
                xlabel=f"Pull of {canvas.name(name)}",
                ylabel="Toys / bin",
                title=f"Mean {own['pull_mean']:.2f}, width {own['pull_width']:.2f}",
            )
            right.plot(
                levels,
                np.searchsorted(np.sort(distances), chdtri(1, 1 - levels), "right") / max(len(distances), 1),
                color="black",
            )
            right.plot([0, 1], [0, 1], "--", color=RED)
            right.set(
                xlabel="Confidence level",
                ylabel="Coverage",
                xlim=(0, 1),
                ylim=(0, 1),
                title=f"{own['coverage']:.1%} at {result.cl:.1%}",
            )
        canvas.legend(axes[0])
    return canvas.figure
