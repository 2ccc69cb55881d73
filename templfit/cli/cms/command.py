"""`templfit cms`, and the launchers that stand in for Combine's programs."""

import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import click

from templfit.base.errors import InputError, choose

# The module of each has ``main(words) -> exit status``.
_PROGRAMS = {
    "combine": "combine",
    "text2workspace.py": "text2workspace",
    "combineCards.py": "combine_cards",
    "combineTool.py": "tool.main",
}
_MARK = "# Written by templfit cms --install."
_EXECUTABLE = 0o755


@click.command("cms", context_settings={"allow_interspersed_args": False})
@click.option("--install", "folder", metavar="FOLDER", help="Write launchers with Combine's names, for your PATH.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="PROGRAM [ITS FLAGS]...")
def cms_command(folder: str | None, words: Sequence[str]) -> int:
    """Run a command line of combine, text2workspace.py, combineCards.py or combineTool.py.

    Example: templfit cms combine -M AsymptoticLimits card.txt -m 125
    """
    if (folder is None) == (not words):
        raise click.UsageError("Give either a PROGRAM or --install FOLDER.")
    if folder is not None:
        _install(Path(folder))
        return 0
    module = _PROGRAMS[choose("program", words[0], _PROGRAMS)]
    status: int = import_module(f"templfit.cli.cms.{module}").main(words[1:])
    return status


def _install(folder: Path) -> None:
    from templfit.base.files import text_writer, write_together, writing

    launchers = {folder / program: _launcher(program) for program in _PROGRAMS}
    with writing(folder):
        for path in launchers:
            if path.is_symlink() or (path.exists() and _MARK.encode() not in path.read_bytes()):
                raise InputError(f"{path}: this is another program, and is not overwritten; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        write_together({path: text_writer(text, path) for path, text in launchers.items()})
        for path in launchers:
            path.chmod(_EXECUTABLE)
    click.echo(f"Wrote {', '.join(_PROGRAMS)}. To use them:\nexport PATH={shlex.quote(str(folder.resolve()))}:$PATH")


def _launcher(program: str) -> str:
    """With -P, a user's copy.py or random.py in the working directory is not taken for Python's."""
    return f'#!/bin/sh\n{_MARK}\nexec {shlex.quote(sys.executable)} -P -m templfit cms {program} "$@"\n'
