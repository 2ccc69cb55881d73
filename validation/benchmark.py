"""Time templfit beside its peers, in one run: python -m validation.benchmark --corpus FOLDER [SECTION...]

Function calls are CPU time on one thread, the best of several, each on a newly built model. Commands are wall time.
"""

import argparse
import json
import os
import runpy
import tempfile
import time
import warnings
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1", XLA_FLAGS="--xla_cpu_multi_thread_eigen=false")

import nextstat
import numpy as np
from tabulate import tabulate

import templfit
from validation.benchmark_unbinned import unbinned_fits
from validation.common import atlas_workspace, expected, folders, process, timed
from validation.random_models import modifier, sample, workspace


def for_nextstat(loaded):
    return nextstat.HistFactoryModel.from_workspace(json.dumps(loaded.to_dict()))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def hypotests(corpus):
    """A * marks a peer whose CLs is more than 0.1% from the reference."""
    yield ["case", "hypotest ms", "NextStat ms", "ratio", "upper_limit, in hypotests"]
    ratios = []
    for folder in folders(corpus / "atlas"):
        loaded, right = atlas_workspace(folder), expected(folder)["CLs_obs"]
        ours, result = timed(templfit.hypotest, loaded.model, 15)
        assert abs(result.cls / right - 1) < 1e-3
        theirs, found = timed(lambda model: nextstat.hypotest(1.0, model), lambda own=loaded: for_nextstat(own), 3)
        limit, _ = timed(templfit.upper_limit, loaded.model)
        ratios += [theirs / ours] * (folder.name != "erjr")
        yield [
            folder.name,
            1e3 * ours,
            f"{1e3 * theirs:.0f}" + "*" * (abs(found / right - 1) > 1e-3),
            theirs / ours,
            limit / ours,
        ]
    yield ["geometric mean without erjr", None, None, geometric_mean(ratios), None]


def pyhf_hypotests(corpus):
    """JAX is timed after compilation. NumPy is left out above 130 parameters, where it takes minutes."""
    import pyhf

    yield ["case", "hypotest ms", "pyhf with JAX ms", "ratio", "pyhf with NumPy ms", "ratio"]
    for folder in folders(corpus / "atlas"):
        loaded, right = atlas_workspace(folder), expected(folder)
        row = [folder.name, ours := 1e3 * timed(templfit.hypotest, loaded.model)[0]]
        for backend, repeats in (("jax", 2), ("numpy", 1))[: 1 + (right["n_parameters"] <= 130)]:
            pyhf.set_backend(backend)
            theirs = pyhf.Workspace(loaded.to_dict(), validate=False)
            model = theirs.model(validate=False)
            try:
                seconds, found = timed(
                    lambda _, t=theirs, m=model: pyhf.infer.hypotest(1.0, t.data(m), m), repeats=repeats
                )
                row += [
                    f"{1e3 * seconds:.0f}" + "*" * bool(abs(found / right["CLs_obs"] - 1) > 1e-3),
                    1e3 * seconds / ours,
                ]
            except pyhf.exceptions.FailedMinimization:
                row += ["fails", None]
        yield row


def commands(corpus):
    folder = corpus / "atlas" / "1Lbb"
    yield ["command", "wall s", "peak MB"]
    with tempfile.TemporaryDirectory() as scratch:
        templfit.load(folder / "workspace.json.gz").save(background := Path(scratch, "background.json"))
        yield ["pyhf cls, 1Lbb", *process("pyhf", "cls", background, "-p", folder / "signal.json", repeats=1)]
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
    yield ["geometric mean", None, None, geometric_mean(ratios)]


def measurements(corpus):
    loaded = atlas_workspace(corpus / "atlas" / "1Lbb")
    yield ["1Lbb", "s", "remark"]
    theirs, ranking = timed(nextstat.ranking, lambda: for_nextstat(loaded), 1)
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
    cases = {
        "1Lbb": (atlas_workspace(corpus / "atlas" / "1Lbb"), 500, 5),
        "200 bins with shapesys": (templfit.load(workspace({"sr": (rng.poisson(background), *samples)})), 10_000, 500),
    }
    yield ["case", "ms per toy", "NextStat ms per toy", "ratio", "gain from two workers"]
    for name, (loaded, count, their_count) in cases.items():
        one, two = (
            timed(
                lambda m, n=count, w=workers: templfit.hypotest(m, toys=n, workers=w),
                loaded.model,
                2,
                time.perf_counter,
            )[0]
            for workers in (1, 2)
        )
        theirs, _ = timed(
            lambda m, n=their_count: nextstat.hypotest_toys(1.0, m, n_toys=n), lambda own=loaded: for_nextstat(own), 1
        )
        yield [name, 500 * one / count, 500 * theirs / their_count, theirs / their_count / (one / count), one / two]


def large_models(corpus):
    synthetic = runpy.run_path(str(corpus / "synthetic.py"))
    yield ["shape", "parameters", "load s", "compile s", "fit with errors s", "templfit fit, wall s", "peak MB"]
    for name, shape in synthetic["SHAPES"].items():
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, "model.json")).write_text(json.dumps(document := synthetic["workspace"](shape, 5)))
            load, loaded = timed(lambda _, own=path: templfit.load(own), repeats=1)
            build, model = timed(lambda _, own=loaded: own.model(), repeats=1)
            fit, _ = timed(lambda _, own=model: templfit.fit(own), repeats=2)
            yield [name, model.parameters.size, load, build, fit, *process("templfit", "fit", path, repeats=1)]
        if name == "combination":
            pairs = zip(document["channels"], document["observations"], strict=True)
            parts = [
                {**document, "channels": [channel], "observations": [observation]} for channel, observation in pairs
            ]
            yield [
                f"combining its {len(parts)} channels",
                None,
                timed(lambda _, own=parts: templfit.combine(own), repeats=1)[0],
            ]


SECTIONS = {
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


if __name__ == "__main__":
    main()
