"""Time templfit beside its peers, in one run: python -m validation.benchmark --corpus FOLDER [SECTION...]

Function calls are CPU time on one thread, the best of several, each on a newly built model. Commands are wall time,
except among the targets.
"""

import argparse
import inspect
import math
import os
import shutil
import tempfile
import warnings
from pathlib import Path

from validation.stopwatch import ONE_THREAD

os.environ.update(ONE_THREAD)  # Before NumPy and the peers start their threads.

from tabulate import tabulate

from validation import benchmark_binned
from validation.benchmark_cms import command_lines
from validation.benchmark_growth import growth
from validation.benchmark_ntuples import ntuples
from validation.benchmark_parametric import envelopes, workspace_cards
from validation.benchmark_rooworkspace import rooworkspace_commands
from validation.benchmark_run import Run
from validation.benchmark_signals import many_signals
from validation.benchmark_targets import draw_ratios, targets
from validation.benchmark_unbinned import unbinned_fits
from validation.roofit_fits.comparison import roofit_fits, roofit_studies

SECTIONS = {
    "targets": targets,
    "hypotest": benchmark_binned.hypotests,
    "pyhf": benchmark_binned.pyhf_hypotests,
    "signals": many_signals,
    "commands": benchmark_binned.commands,
    "cards": benchmark_binned.cards,
    "rooworkspace": rooworkspace_commands,
    "workspace-cards": workspace_cards,
    "envelopes": envelopes,
    "measurement": benchmark_binned.measurements,
    "toys": benchmark_binned.toys,
    "large": benchmark_binned.large_models,
    "unbinned": unbinned_fits,
    "roofit-fits": roofit_fits,
    "roofit-studies": roofit_studies,
    "cms": command_lines,
    "ntuples": ntuples,
    "growth": growth,
}
_USUAL_SECTIONS = [name for name in SECTIONS if name not in ("ntuples", "growth")]  # Those take longest.


def _existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def _checkout(text: str) -> Path:
    if not Path(text, "templfit", "__init__.py").exists():
        raise argparse.ArgumentTypeError(f"{text} is not a checkout of templfit")
    return Path(text).resolve()


def _program(text: str) -> Path:
    found = shutil.which(text)
    if found is None:
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(found).absolute()


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "sections",
        nargs="*",
        default=_USUAL_SECTIONS,
        help=f"{', '.join(SECTIONS)}; by default all but ntuples and growth",
    )
    add("--corpus", type=_existing, required=True, metavar="FOLDER")
    add("--only", action="append", default=[], metavar="TEXT", help="only the rows of some sections that have it")
    add("--limit", type=float, default=10.0, metavar="SECONDS", help="of wall time, for each call that growth times")
    add("--seed", type=int, default=1, help="of the generated models")
    add("--baseline", type=_checkout, metavar="FOLDER", help="a checkout of release 0.2.0")
    add("--card", type=_existing, metavar="FILE", help="a datacard with thousands of TH1")
    add("--text2workspace", type=_program, metavar="PROGRAM", help="Combine's text2workspace.py, to time on that card")
    add("--rooworkspace", type=_existing, action="append", default=[], metavar="FILE", help="one to time cls on")
    add("--root", type=_existing, metavar="FOLDER", help="ROOT's bin folder, to time ROOT and RooFit")
    add("--combine", type=_existing, metavar="FOLDER", help="Combine's bin folder, to time it on workspace cards")
    add("--chart", type=Path, metavar="FILE", help="where to draw the ratios of the section targets")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}; choose from {', '.join(SECTIONS)}")
    if not 0 < arguments.limit < math.inf:
        parser.error("--limit takes a positive number")
    return arguments


def _print_section(name: str, run: Run) -> None:
    section = SECTIONS[name]
    header, *rows = section(run)
    print(tabulate(rows, header, "pipe", floatfmt=".4g"))
    print(inspect.getdoc(section) or "", end="\n\n", flush=True)


def main() -> None:
    arguments = _arguments()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(
            corpus=arguments.corpus,
            scratch=Path(scratch),
            seed=arguments.seed,
            only=tuple(arguments.only),
            limit_seconds=arguments.limit,
            baseline=arguments.baseline,
            card=arguments.card,
            text2workspace=arguments.text2workspace,
            rooworkspaces=tuple(arguments.rooworkspace),
            root=arguments.root,
            combine=arguments.combine,
        )
        for name in arguments.sections:
            _print_section(name, run)
        if arguments.chart:
            draw_ratios(run, arguments.chart)


if __name__ == "__main__":
    main()
