"""Binned models beside NextStat, pyhf and Combine."""

import math
import statistics
import time
from functools import partial

import nextstat
import numpy as np

import templfit
from validation import timings
from validation.benchmark_run import Cell, Run, Table
from validation.common import atlas_workspace, expected, folders
from validation.random_models import modifier, sample, workspace
from validation.stopwatch import process, timed

_MOST_PARAMETERS_FOR_NUMPY = 130


def hypotests(run: Run) -> Table:
    """A * marks a peer whose CLs is more than 0.1% from the reference."""
    yield ["case", "hypotest ms", "NextStat ms", "ratio", "upper_limit, in hypotests"]
    for folder in folders(run.corpus / "atlas"):
        ours = timings.hypotest_seconds(folder)
        limit, _ = timed(templfit.upper_limit, atlas_workspace(folder).model)
        yield [folder.name, 1e3 * ours, *_beside(ours, timings.nextstat_hypotest(folder)), limit / ours]


def pyhf_hypotests(run: Run) -> Table:
    """JAX is timed after compilation. NumPy is left out above 130 parameters, where it takes minutes.

    PyhfOptimizer is pyhf's whole call on our engine. Its first call on a model compiles it. Its gains are over NumPy.
    """
    optimizer = ["PyhfOptimizer, first ms", "later ms"]
    peers = ["pyhf with JAX ms", "ratio", "pyhf with NumPy ms", "ratio"]
    yield ["case", "hypotest ms", *optimizer, *peers, "gain, first", "gain, later"]
    for folder in folders(run.corpus / "atlas"):
        ours = timings.hypotest_seconds(folder)
        first, later = timings.pyhf_hypotest_on_our_engine(folder)
        row = [folder.name, 1e3 * ours, 1e3 * first, 1e3 * later, *_beside(ours, timings.pyhf_hypotest(folder, "jax"))]
        if expected(folder)["n_parameters"] <= _MOST_PARAMETERS_FOR_NUMPY:
            default = timings.pyhf_hypotest(folder, "numpy")
            row += [*_beside(ours, default), default.seconds / first, default.seconds / later]
        yield row


def _beside(ours: float, theirs: timings.PeerTest) -> list[Cell]:
    if math.isnan(theirs.seconds):
        return ["fails", None]
    mark = "*" if theirs.is_off else ""
    return [f"{1e3 * theirs.seconds:.0f}{mark}", theirs.seconds / ours]


def commands(run: Run) -> Table:
    folder = run.corpus / "atlas" / "1Lbb"
    packed = folder / "workspace.json.gz"
    signal = folder / "signal.json"
    background = run.scratch / "background.json"
    templfit.load(packed).save(background)
    yield ["command", "wall s", "peak MB"]
    yield ["pyhf cls, 1Lbb", *process("pyhf", "cls", background, "-p", signal, repeats=1)]
    report = ["report", background, "-p", signal, "-o", run.scratch / "report.html"]
    yield ["templfit report, 1Lbb, all cores", *process("templfit", *report, repeats=2)]
    yield ["templfit cls, 1Lbb", *process("templfit", "cls", packed, "-p", signal)]
    for verb in ("cls", "limit"):
        words = [verb, packed, "--patchset", folder / "patchset.json.gz"]
        yield [f"templfit {verb}, 125 points, all cores", *process("templfit", *words, repeats=2)]
    yield ["templfit --help", *process("templfit", "--help")]


def cards(run: Run) -> Table:
    """Combine's times are those recorded in the corpus, from another machine."""
    yield ["card", "templfit limit, wall s", "text2workspace and combine s", "ratio"]
    ratios = []
    for folder in folders(run.corpus / "datacards"):
        reference = expected(folder)
        if "limits" not in reference:
            continue
        flags = [f"--map={text}" for text in reference.get("multi_signal_maps", [])]
        if reference["mass"] is not None:
            flags.append(f"--mass={reference['mass']}")
        ours, _ = process("templfit", "limit", folder / reference["card"], *flags, repeats=2)
        theirs = sum(reference["wall_seconds"].values())
        ratios.append(theirs / ours)
        yield [folder.name, ours, theirs, theirs / ours]
    yield ["geometric mean", None, None, statistics.geometric_mean(ratios)]


def measurements(run: Run) -> Table:
    loaded = atlas_workspace(run.corpus / "atlas" / "1Lbb")
    yield ["1Lbb", "s", "remark"]
    theirs, ranking = timed(nextstat.ranking, lambda: timings.for_nextstat(loaded), 1)
    yield ["NextStat ranking", theirs, f"{2 * len(ranking)} refits"]
    ours, result = timed(partial(templfit.impacts, workers=1), loaded.model, 3)
    yield ["refit impacts", ours, f"{2 * len(result.impacts)} refits; ratio {theirs / ours:.0f}"]
    fit, _ = timed(templfit.fit, loaded.model)
    yield ["fit", fit, ""]
    verbs = {
        "covariance impacts": partial(templfit.impacts, method="covariance"),
        "global impacts": partial(templfit.impacts, method="global"),
        "post-fit yields": templfit.yields,
        "interval": templfit.interval,
    }
    for name, verb in verbs.items():
        seconds, _ = timed(verb, loaded.model)
        yield [name, seconds, f"{seconds / fit:.1f} fits"]
    scan, _ = timed(partial(templfit.scan, parameters=["mu_SIG", "mu_Top"], points=50, workers=1), loaded.model, 2)
    yield ["50 x 50 scan", scan, ""]


def toys(run: Run) -> Table:
    yield ["case", "ms per toy", "NextStat ms per toy", "ratio", "gain from two workers"]
    atlas = atlas_workspace(run.corpus / "atlas" / "1Lbb")
    yield ["1Lbb", *_toy_cells(atlas, count=500, their_count=timings.NEXTSTAT_ATLAS_TOYS)]
    yield ["200 bins with shapesys", *_toy_cells(_with_shapesys(200), count=10_000, their_count=500)]


def _with_shapesys(bins: int) -> templfit.Workspace:
    rng = np.random.default_rng(0)
    background = rng.uniform(50, 150, bins)
    samples = (
        sample("s", rng.uniform(1, 3, bins), modifier("mu", "normfactor")),
        sample("b", background, modifier("g", "shapesys", list(0.1 * background))),
    )
    return templfit.load(workspace({"sr": (rng.poisson(background), *samples)}))


def _toy_cells(loaded: templfit.Workspace, count: int, their_count: int) -> list[Cell]:
    def wall_seconds_per_toy(workers: int) -> float:
        test = partial(templfit.hypotest, toys=count, workers=workers)
        seconds, _ = timed(test, loaded.model, 2, time.perf_counter)
        return seconds / (2 * count)

    ours = wall_seconds_per_toy(workers=1)
    theirs = timings.nextstat_toy_seconds(loaded, their_count)
    return [1e3 * ours, 1e3 * theirs, theirs / ours, ours / wall_seconds_per_toy(workers=2)]


def large_models(run: Run) -> Table:
    yield ["shape", "parameters", "load s", "compile s", "fit with errors s", "templfit fit, wall s", "peak MB"]
    for name in timings.LARGE_SHAPES:
        yield [name, *_large_model_cells(run.large_shape(name))]
    document = templfit.load(run.large_shape("combination")).to_dict()
    pairs = zip(document["channels"], document["observations"], strict=True)
    parts = [{**document, "channels": [channel], "observations": [observation]} for channel, observation in pairs]
    seconds, _ = timed(lambda _: templfit.combine(parts), repeats=1)
    yield [f"combining {len(parts)} channels", None, seconds]


def _large_model_cells(path: str) -> list[Cell]:
    loading, loaded = timed(lambda _: templfit.load(path), repeats=3)
    compiling, model = timed(lambda _: loaded.model(), repeats=3)
    fitting, _ = timed(templfit.fit, loaded.model, 3)
    return [model.parameters.size, loading, compiling, fitting, *process("templfit", "fit", path)]
