"""A whole command on a RooWorkspace, beside the time that ROOT takes only to open it."""

import json
import sys
from pathlib import Path

from templfit.formats.roofit.stored.workspace import WORKSPACE_CLASS
from templfit.formats.rootobjects.file import StoredFile
from validation.benchmark_run import Run, Table
from validation.stopwatch import Word, run_process

_TURNS = 5
_OPEN = "TFile file({path}); gSystem->Exit(file.Get<RooWorkspace>({name}) == nullptr);"


def rooworkspace_commands(run: Run) -> Table:
    """The best of a few runs, taken in turns. It needs --rooworkspace, and --root for the comparison."""
    yield ["command", "wall s", "CPU s", "peak MB"]
    for path in run.rooworkspaces:
        commands: dict[str, list[Word]] = {"templfit cls": [Path(sys.executable).parent / "templfit", "cls", path]}
        if run.root:
            commands["ROOT starts and opens"] = [run.root / "root", "-l", "-b", "-q", "-e", _opening(path)]
        turns = [list(map(run_process, commands.values())) for _ in range(_TURNS)]
        for label, runs in zip(commands, zip(*turns, strict=True), strict=True):
            wall_seconds = min(finished.wall_seconds for finished in runs)
            cpu_seconds = min(finished.cpu_seconds for finished in runs)
            yield [f"{label} {path.name}", wall_seconds, cpu_seconds, runs[-1].megabytes]


def _opening(path: Path) -> str:
    """In C++."""
    classes = StoredFile(path.read_bytes()).classes()
    name = next(name for name, root_class in classes.items() if root_class == WORKSPACE_CLASS)
    return _OPEN.format(path=json.dumps(str(path)), name=json.dumps(name))
