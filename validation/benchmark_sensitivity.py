"""The cost of derivatives in the yields: python -m validation.benchmark_sensitivity --corpus FOLDER"""

import argparse
import runpy
import warnings
from pathlib import Path

from tabulate import tabulate

import templfit
from validation.common import atlas_workspace
from validation.differences import flat
from validation.stopwatch import timed

_SHAPES = ("measurement", "combination", "bins10k", "bins100k")


def _workspaces(corpus):
    yield "1Lbb", atlas_workspace(corpus / "atlas" / "1Lbb")
    synthetic = runpy.run_path(str(corpus / "synthetic.py"))
    for name in _SHAPES:
        yield name, templfit.load(synthetic["workspace"](synthetic["SHAPES"][name], 1))


def _row(name, model):
    def milliseconds(call):
        return 1e3 * timed(lambda _: call(), repeats=30, enough_seconds=0.7)[0]

    with_signal = templfit.asimov(model)
    background = templfit.asimov(model, {model.pois[0]: 0})
    plain = {
        "significance": lambda: templfit.significance(model, data=with_signal),
        "limit": lambda: templfit.upper_limit(model, data=background, quantiles=[0.5]),
        "error": lambda: templfit.fit(model, data=with_signal),
    }
    row = [name, len(flat(templfit.sensitivity(model).by_yield)), f"{milliseconds(lambda: templfit.fit(model)):.1f}"]
    for figure, call in plain.items():
        with_slopes = milliseconds(lambda figure=figure: templfit.sensitivity(model, figure))
        row.append(f"{milliseconds(call):.1f} / {with_slopes:.1f}")
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    warnings.simplefilter("ignore")
    rows = [_row(name, workspace.model()) for name, workspace in _workspaces(parser.parse_args().corpus)]
    print("CPU milliseconds: of a fit to the observed data, and of each figure without / with its derivatives")
    print(tabulate(rows, ["model", "yields", "fit", "significance", "limit", "error"], "github"))


if __name__ == "__main__":
    main()
