"""Cards with shapes in workspaces beside Combine, and discrete profiling in many categories."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import templfit
from validation.benchmark_run import Run, Table
from validation.common import expected
from validation.diphoton import diphoton
from validation.stopwatch import run_process, timed

_COMBINE_SECONDS = 120


def workspace_cards(run: Run) -> Table:
    """CPU time of whole commands. Combine runs with its default accuracy, and is stopped after 120 s."""
    yield ["card", "templfit limit, s", "text2workspace and combine, s", "ratio"]
    folder = run.corpus / "rooworkspace"
    for case, right in expected(folder).items():
        if not case.startswith("card-") or not run.wants(case):
            continue
        mass = str(right["mass"])
        command = [sys.executable, "-m", "templfit", "limit", folder / case / "card.txt", "--mass", mass]
        ours = run_process(command).cpu_seconds
        theirs = _in_combine(run, folder / case, mass) if run.combine else None
        yield [case, ours, theirs, theirs and theirs / ours]


def _in_combine(run: Run, case: Path, mass: str) -> float | None:
    """None if it fails or is stopped."""
    folder = shutil.copytree(case, run.scratch / case.name)
    folder.chmod(0o700)
    env = {**os.environ, "PATH": f"{run.combine}{os.pathsep}{os.environ['PATH']}"}
    commands = [["text2workspace.py", "card.txt"], ["combine", "-M", "AsymptoticLimits", "card.root"]]
    try:
        runs = [run_process(["timeout", str(_COMBINE_SECONDS), *words, "-m", mass], folder, env) for words in commands]
    except subprocess.CalledProcessError:
        return None
    return sum(finished.cpu_seconds for finished in runs)


def envelopes(run: Run) -> Table:
    """Each category has 100 to 320 bins, five signals, and four functions for its background."""
    yield ["categories", "compile, s", "fit, s", "upper_limit, s", "interval, s"]
    for categories in (5, 20):
        workspace = templfit.load(diphoton(categories, seed=run.seed))
        compiling, model = timed(lambda loaded: loaded.model(), lambda loaded=workspace: loaded, 1)
        verbs = (templfit.fit, templfit.upper_limit, templfit.interval)
        yield [categories, compiling, *(timed(verb, lambda built=model: built, 1)[0] for verb in verbs)]
