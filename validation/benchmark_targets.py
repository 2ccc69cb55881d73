"""The project's speed targets, each beside what was measured."""

import operator
import sys
from pathlib import Path

import nextstat

import templfit
from validation import timings
from validation.common import atlas_workspace, folders, process, timed

_COMPARISONS = {"at least": operator.ge, "at most": operator.le}


def targets(corpus):
    """Ratios are the peer's time over templfit's. The peer is NextStat, unless another is named."""
    yield ["work", "templfit s", "peer s", "measured", "target", "met"]
    for part in (_tests, _large_fits, _start_up):
        for work, ours, theirs, measured, comparison, target in part(corpus):
            met = "yes" if _COMPARISONS[comparison](measured, target) else "no"
            yield [work, ours, theirs, measured, f"{comparison} {target:,}", met]


def _ratio(work, ours, theirs, target):
    return work, ours, theirs, theirs / ours, "at least", target


def _limit(work, measured, target):
    return work, None, None, measured, "at most", target


def _tests(corpus):
    ours = {folder: timings.hypotest_seconds(folder) for folder in folders(corpus / "atlas")}
    theirs = {folder: timings.nextstat_hypotest(folder)[0] for folder in ours}
    yield _ratio("hypotest, geometric mean", *(timings.geometric_mean([*own.values()]) for own in (ours, theirs)), 100)
    jax = {folder: timings.pyhf_hypotest(folder, "jax")[0] for folder in ours}
    for peer, times in (("", theirs), (" against pyhf with JAX", jax)):
        _, worst = min((seconds / ours[folder], folder) for folder, seconds in times.items() if seconds > 0)
        yield _ratio(f"hypotest{peer}, worst: {worst.name}", ours[worst], times[worst], 25)
    loaded = atlas_workspace(folder := corpus / "atlas" / "1Lbb")
    band, _ = timed(lambda m: nextstat.upper_limit(m, method="root"), lambda: timings.for_nextstat(loaded), 1)
    yield _ratio("upper_limit, 1Lbb", timed(templfit.upper_limit, loaded.model)[0], band, 500)
    one, _, their_toy = timings.atlas_toy_seconds(folder)
    yield _ratio("one toy, 1Lbb", one, their_toy, 1000)


def _large_fits(corpus):
    without_errors = nextstat.MaximumLikelihoodEstimator().fit_minimum
    for name, fit, target in (
        ("measurement", nextstat.fit, 1000),
        ("combination", without_errors, 10),
        ("bins10k", without_errors, 100),
    ):
        case = timings.large(corpus, name)
        theirs, _ = timed(fit, lambda own=case: timings.for_nextstat(own.workspace), 1)
        yield _ratio(f"fit with errors, {name}", case.fit, theirs, target)
    case, small, big = (timings.large(corpus, name) for name in ("combination", "bins10k", "bins100k"))
    yield _limit("templfit fit, combination, s", case.command, 4)
    yield _limit("templfit fit, combination, MB", case.megabytes, 1000)
    impacts, _ = timed(lambda model: templfit.impacts(model, method="covariance"), case.workspace.model, 3)
    yield _limit("covariance impacts, combination, s beyond the fit", impacts - case.fit, 1)
    times = [own.load + own.compile + own.fit for own in (small, big)]
    yield _limit("bins100k over bins10k, load to fit", times[1] / times[0], 12)
    yield _limit("bins100k over bins10k, memory of the command", big.megabytes / small.megabytes, 12)


def _start_up(_):
    yield _limit("templfit --help, s", process("templfit", "--help", repeats=9)[0], 0.15)
    fit, _ = process("templfit", "fit", Path(__file__).parents[1] / "examples" / "search.json", repeats=9)
    imports, _ = process(sys.executable, "-c", "import numpy, scipy.linalg", repeats=9)
    yield _limit("a small fit, s beyond importing NumPy and scipy.linalg", fit - imports, 0.15)


def draw_ratios(rows, path):
    """A chart of the rows of ``targets`` that have a peer."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if row[2] is not None]
    axes = Figure(figsize=(8, 3.8), layout="constrained").subplots()
    bars = axes.barh([row[0] for row in rows], [row[3] for row in rows], color="#5790fc", label="Measured", log=True)
    axes.bar_label(bars, fmt="{:,.0f}", label_type="center")
    wanted = [float(row[4].split()[-1].replace(",", "")) for row in rows]
    axes.plot(wanted, range(len(rows)), "k|", markersize=18, markeredgewidth=2, label="Target")
    axes.set(xlabel="Times faster than the peer (NextStat, unless named)", xlim=(1, None))
    axes.invert_yaxis()
    axes.legend(loc="upper right", frameon=False, markerscale=0.6)
    axes.figure.savefig(path, dpi=110)
