"""Time templfit beside its peers, in one run: python -m validation.benchmark --corpus FOLDER [SECTION...]

Function calls are CPU time on one thread, the best of several, each on a newly built model. Commands are wall time.
"""

import argparse
import os
import tempfile
import warnings
from pathlib import Path

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1"))
os.environ.update(XLA_FLAGS="--xla_cpu_multi_thread_eigen=false")

import nextstat
import numpy as np
from tabulate import tabulate

import templfit
from validation import timings
from validation.benchmark_targets import draw_ratios, targets
from validation.benchmark_unbinned import unbinned_fits
from validation.common import atlas_workspace, expected, folders, process, timed
from validation.random_models import modifier, sample, workspace


def hypotests(corpus):
    """A * marks a peer whose CLs is more than 0.1% from the reference."""
    yield ["case", "hypotest ms", "NextStat ms", "ratio", "upper_limit, in hypotests"]
    for folder in folders(corpus / "atlas"):
        ours, (limit, _) = timings.hypotest_seconds(folder), timed(templfit.upper_limit, atlas_workspace(folder).model)
        yield [folder.name, 1e3 * ours, *_beside(ours, *timings.nextstat_hypotest(folder)), limit / ours]


def pyhf_hypotests(corpus):
    """JAX is timed after compilation. NumPy is left out above 130 parameters, where it takes minutes."""
    yield ["case", "hypotest ms", "pyhf with JAX ms", "ratio", "pyhf with NumPy ms", "ratio"]
    for folder in folders(corpus / "atlas"):
        row = [folder.name, 1e3 * (ours := timings.hypotest_seconds(folder))]
        for backend in ("jax", "numpy")[: 1 + (expected(folder)["n_parameters"] <= 130)]:
            row += _beside(ours, *timings.pyhf_hypotest(folder, backend))
        yield row


def _beside(ours, theirs, is_off):
    return ["fails", None] if np.isnan(theirs) else [f"{1e3 * theirs:.0f}" + "*" * is_off, theirs / ours]


def commands(corpus):
    folder = corpus / "atlas" / "1Lbb"
    yield ["command", "wall s", "peak MB"]
    with tempfile.TemporaryDirectory() as scratch:
        templfit.load(folder / "workspace.json.gz").save(background := Path(scratch, "background.json"))
        yield ["pyhf cls, 1Lbb", *process("pyhf", "cls", background, "-p", folder / "signal.json", repeats=1)]
        words = background, "-p", folder / "signal.json", "-o", Path(scratch, "report.html")
        yield ["templfit report, 1Lbb, all cores", *process("templfit", "report", *words, repeats=2)]
    yield [
        "templfit cls, 1Lbb",
        *process("templfit", "cls", folder / "workspace.json.gz", "-p", folder / "signal.json"),
    ]
    for verb in ("cls", "limit"):
        words = verb, folder / "workspace.json.gz", "--patchset", folder / "patchset.json.gz"
        yield [f"templfit {verb}, 125 points, all cores", *process("templfit", *words, repeats=2)]
    yield ["templfit --help", *process("templfit", "--help")]


def cards(corpus):
    """Combine's times are those recorded in the corpus, from another machine."""
    yield ["card", "templfit limit, wall s", "text2workspace and combine s", "ratio"]
    ratios = []
    for folder in folders(corpus / "datacards"):
        if "limits" in (right := expected(folder)):
            flags = [f"--mass={right['mass']}"] * (right["mass"] is not None) + [
                f"--map={m}" for m in right.get("multi_signal_maps", [])
            ]
            ours, theirs = (
                process("templfit", "limit", folder / right["card"], *flags, repeats=2)[0],
                sum(right["wall_seconds"].values()),
            )
            ratios.append(theirs / ours)
            yield [folder.name, ours, theirs, ratios[-1]]
    yield ["geometric mean", None, None, timings.geometric_mean(ratios)]


def measurements(corpus):
    loaded = atlas_workspace(corpus / "atlas" / "1Lbb")
    yield ["1Lbb", "s", "remark"]
    theirs, ranking = timed(nextstat.ranking, lambda: timings.for_nextstat(loaded), 1)
    ours, result = timed(lambda model: templfit.impacts(model, workers=1), loaded.model, 3)
    yield ["NextStat ranking", theirs, f"{2 * len(ranking)} refits"]
    yield ["refit impacts", ours, f"{2 * len(result.impacts)} refits; ratio {theirs / ours:.0f}"]
    yield ["fit", fit := timed(templfit.fit, loaded.model)[0], ""]
    for name, function in {
        "covariance impacts": lambda model: templfit.impacts(model, method="covariance"),
        "global impacts": lambda model: templfit.impacts(model, method="global"),
        "post-fit yields": templfit.yields,
        "interval": templfit.interval,
    }.items():
        yield [name, seconds := timed(function, loaded.model)[0], f"{seconds / fit:.1f} fits"]
    yield [
        "50 x 50 scan",
        timed(lambda m: templfit.scan(m, ["mu_SIG", "mu_Top"], points=50, workers=1), loaded.model, 2)[0],
        "",
    ]


def toys(corpus):
    rng = np.random.default_rng(0)
    background = rng.uniform(50, 150, 200)
    samples = (
        sample("s", rng.uniform(1, 3, 200), modifier("mu", "normfactor")),
        sample("b", background, modifier("g", "shapesys", list(0.1 * background))),
    )
    many_bins = templfit.load(workspace({"sr": (rng.poisson(background), *samples)}))
    yield ["case", "ms per toy", "NextStat ms per toy", "ratio", "gain from two workers"]
    for name, (one, two, theirs) in {
        "1Lbb": timings.atlas_toy_seconds(corpus / "atlas" / "1Lbb"),
        "200 bins with shapesys": timings.toy_seconds(many_bins, 10_000, 500),
    }.items():
        yield [name, 1e3 * one, 1e3 * theirs, theirs / one, one / two]


def large_models(corpus):
    yield ["shape", "parameters", "load s", "compile s", "fit with errors s", "templfit fit, wall s", "peak MB"]
    for name in ("measurement", "combination", "bins10k", "bins100k"):
        case = timings.large(corpus, name)
        yield [name, case.parameters, case.load, case.compile, case.fit, case.command, case.megabytes]
    document = timings.large(corpus, "combination").workspace.to_dict()
    pairs = zip(document["channels"], document["observations"], strict=True)
    parts = [{**document, "channels": [channel], "observations": [observation]} for channel, observation in pairs]
    yield [f"combining {len(parts)} channels", None, timed(lambda _: templfit.combine(parts), repeats=1)[0]]


SECTIONS = {
    "targets": targets,
    "hypotest": hypotests,
    "pyhf": pyhf_hypotests,
    "commands": commands,
    "cards": cards,
    "measurement": measurements,
    "toys": toys,
    "large": large_models,
    "unbinned": unbinned_fits,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--root", type=Path, help="ROOT's bin folder, to time RooFit")
    parser.add_argument("--chart", type=Path, help="where to draw the ratios of the targets")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.sections:
        header, *rows = SECTIONS[name](arguments.corpus, *[arguments.root] * (name == "unbinned"))
        print(
            tabulate(rows, header, "pipe", floatfmt=".3g"),
            SECTIONS[name].__doc__ or "",
            sep="\n",
            end="\n\n",
            flush=True,
        )
        if name == "targets" and arguments.chart:
            draw_ratios(rows, arguments.chart)


if __name__ == "__main__":
    main()
