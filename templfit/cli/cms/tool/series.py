"""A `combine` job for each combination of masses, seeds, cards and parts of a grid."""

import math
import re
import shlex
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from templfit.base.errors import InputError
from templfit.cli.cms import combine
from templfit.cli.cms.arguments import option, repeated, switch
from templfit.cli.cms.tool.placement import Tool, as_passed_on, run_all
from templfit.cli.cms.values import integer, number
from templfit.cli.outputs import write_out

_MOST_JOBS = 100_000
_ROUNDING = 1e-6  # of a step


class _Choice(NamedTuple):
    """One alternative of something that varies between jobs."""

    words: Sequence[str]
    suffix: str = ""  # of the name
    folder: Path = Path()


def _listed(text: str) -> tuple[str, ...]:
    """120,125 or 120:130:5, with the decimals of the step."""
    values: list[str] = []
    for item in text.split(","):
        parts = re.split("[:|]", item)
        if len(parts) == 1:
            values.append(item)
            continue
        if len(parts) != 3 or not number(parts[2]) > 0:
            raise InputError(f"{item!r} is not FIRST:LAST:STEP")
        first, last, step = map(number, parts)
        steps = (last - first) / step + _ROUNDING
        if not 0 <= steps < _MOST_JOBS:
            raise InputError(f"{item!r} must have 1 to {_MOST_JOBS:,} values")
        decimals = max(len(part.partition(".")[2]) for part in (parts[2], parts[0].rstrip("0")))
        values += [f"{first + k * step:.{decimals}f}" for k in range(math.floor(steps) + 1)]
    return tuple(dict.fromkeys(values))


def _generated(text: str) -> list[_Choice]:
    """P:n::a,first:b,second gives -P a with .first in the name, and so on."""
    separator = ":" if "::" in text else ";"
    header, found, entries = text.partition(2 * separator)
    if not found:
        raise InputError(f"{text!r} is not FLAG:FLAG::VALUE,VALUE:VALUE,VALUE")
    choices = []
    for entry in entries.split(separator):
        words = []
        suffix = ""
        for flag, value in zip(header.split(separator), entry.split(",," if ",," in entry else ","), strict=False):
            if flag in ("n", "name"):
                suffix += f".{value}"
            elif value not in ("", "!"):
                words += as_passed_on([f"-{flag}" if len(flag) == 1 else f"--{flag}", value])
        choices.append(_Choice(words, suffix))
    return choices


@dataclass(frozen=True, kw_only=True)
class Series(Tool):
    name: str = option("--name", "-n", default=".Test")
    cards: tuple[str, ...] = repeated("--datacard", "-d", greedy=True)
    runs_there: bool = switch("--there")
    masses: tuple[str, ...] = option("--mass", "-m", read=_listed, default=())
    seeds: tuple[str, ...] = option("--seed", "-s", read=_listed, default=())
    single_points: tuple[str, ...] = option("--singlePoint", read=_listed, default=())
    points: int | None = option("--points", read=integer(1))
    points_in_job: int = option("--split-points", read=integer(0), default=0)
    generated: tuple[list[_Choice], ...] = repeated("--generate", read=_generated, greedy=True)

    refused = "--opts --boundlist --fromfile --limitPoints"

    def run(self, others: list[str]) -> None:
        if self.method is None:
            raise InputError("combineTool.py needs a method: -M METHOD")
        axes = [choices for choices in self._axes() if choices]
        if math.prod(map(len, axes)) > _MOST_JOBS:
            raise InputError(f"these are more jobs than the limit of {_MOST_JOBS:,}")
        jobs = []
        for choices in product(*axes):
            words = ["-M", self.method, *as_passed_on(others), *(word for item in choices for word in item.words)]
            words += ["-n", self.name + "".join(item.suffix for item in choices)]
            combine.parse(words)  # Bad flags are refused before any job runs.
            jobs.append(partial(self._run_job, words, Path(*(item.folder for item in choices))))
        run_all(jobs)

    def _axes(self) -> list[list[_Choice]]:
        return [
            [_Choice(["-m", mass]) for mass in self.masses],
            [_Choice(["--singlePoint", value], f".POINT.{value}") for value in self.single_points],
            [_Choice(["-s", seed]) for seed in self.seeds],
            *self.generated,
            [self._card(Path(card)) for card in self.cards],
            self._parts_of_grid(),
        ]

    def _card(self, path: Path) -> _Choice:
        """A folder whose name is a number gives the mass."""
        has_mass = not self.masses and re.fullmatch(r"\d+\.?\d*", path.parent.name)
        mass = ["-m", path.parent.name] if has_mass else []
        if self.runs_there:
            return _Choice(["-d", path.name, *mass], folder=path.parent)
        return _Choice(["-d", str(path), *mass])

    def _parts_of_grid(self) -> list[_Choice]:
        if self.points is None:
            return []
        points = ["--points", str(self.points)]
        if not self.points_in_job:
            return [_Choice(points)]
        parts = []
        for first in range(0, self.points, self.points_in_job)[: _MOST_JOBS + 1]:
            last = min(first + self.points_in_job, self.points) - 1
            words = [*points, "--firstPoint", str(first), "--lastPoint", str(last)]
            parts.append(_Choice(words, f".POINTS.{first}.{last}"))
        return parts

    def _run_job(self, words: Sequence[str], folder: Path) -> None:
        write_out(f"{'[DRY-RUN]:' if self.is_dry_run else '>>'} combine {shlex.join(words)}")
        if not self.is_dry_run:
            with chdir(folder):
                combine.main(words)
