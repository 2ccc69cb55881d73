"""The sections of the benchmark that run each case in both programs."""

import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import templfit
from validation.benchmark_run import Cell, Run, Table
from validation.roofit_fits.case import Case, Columns
from validation.roofit_fits.others import MASS_CATEGORIES, OTHERS, STUDIES
from validation.roofit_fits.tutorials import TUTORIALS

_ANSWER = "answer: "  # as in in_roofit.py
_REPEATS = 5
_TOYS = 1000
_REHEARSED_TOYS = 50
_STUDY_REPEATS = 2
_NEEDS_ROOT = "this section needs --root"
_HEADER = ["fit", "events", "templfit ms", "RooFit ms", "ratio", "first calls", "to fitTo alone", "values", "errors"]


class Answer(NamedTuple):
    """CPU seconds, and each parameter's value and error. For a study, their mean and spread."""

    declaring: float
    fitting: float
    found: dict[str, tuple[float, float]]

    @property
    def seconds(self) -> float:
        return self.declaring + self.fitting


class RooFit:
    """One process serves all cases, so that the two programs can take turns."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def ask(self, case: Case, **task: object) -> Answer:
        assert self._process.stdin and self._process.stdout
        print(json.dumps({"case": asdict(case), **task}), file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if line.startswith(_ANSWER):
                return Answer(**json.loads(line.removeprefix(_ANSWER)))
        raise RuntimeError(f"RooFit stopped at {case.name!r}")


@contextmanager
def _roofit(root: Path) -> Iterator[RooFit]:
    words = [root / "python", Path(__file__).with_name("in_roofit.py")]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield RooFit(process)


def _our_fit(case: Case, columns: Columns) -> Answer:
    start = time.process_time()
    model = case.model(columns)
    declared = time.process_time()
    fit = templfit.fit(model)
    found = {name: (fit.values[name], fit.errors[name]) for name in model.parameters.labels}
    return Answer(declared - start, time.process_time() - declared, found)


def _our_study(case: Case, columns: Columns, toys: int) -> Answer:
    start = time.process_time()
    model = case.model(columns)
    declared = time.process_time()
    study = templfit.study(model, parameters="*", toys=toys, workers=1)
    found = {name: (item["truth"] + item["bias"], item["spread"]) for name, item in study.parameters.items()}
    return Answer(declared - start, time.process_time() - declared, found)


def _gaps(ours: Answer, theirs: Answer) -> tuple[float, float]:
    """The largest differences of the values and of the errors, as parts of RooFit's errors."""
    pairs = np.array([[ours.found[name], found] for name, found in theirs.found.items()])
    values, errors = (np.abs(pairs[:, 0] - pairs[:, 1]) / pairs[:, 1, 1:]).max(axis=0)
    return float(values), float(errors)


def _fit_row(run: Run, roofit: RooFit, case: Case) -> list[Cell]:
    columns = case.draw(run.seed)
    path = run.scratch / "events.npz"
    np.savez(path, allow_pickle=False, **columns)
    ours = [_our_fit(case, columns) for _ in range(1 + _REPEATS)]
    theirs = [roofit.ask(case, path=str(path)) for _ in range(1 + _REPEATS)]
    our_best = min(answer.seconds for answer in ours[1:])
    their_best = min(answer.seconds for answer in theirs[1:])
    their_fit = min(answer.fitting for answer in theirs[1:])
    ratios = [their_best / our_best, theirs[0].seconds / ours[0].seconds, their_fit / our_best]
    events = len(columns[case.observables[0]])
    return [case.name, events, 1e3 * our_best, 1e3 * their_best, *ratios, *_gaps(ours[-1], theirs[-1])]


def _summary(name: str, rows: Sequence[Sequence[Cell]]) -> Iterator[list[Cell]]:
    if len(rows) > 1:
        ratios = np.array([row[4:7] for row in rows], float).T
        yield [f"{len(rows)} {name}: geometric mean", None, None, None, *map(geometric_mean, ratios)]
        yield [f"{len(rows)} {name}: lowest", None, None, None, *ratios.min(axis=1)]


def roofit_fits(run: Run) -> Table:
    """From the factory's statements and arrays of events to the errors: the best of 5, with new objects each time.
    The ratio of "first calls" is for a model that neither program has seen. "To fitTo alone" leaves out RooFit's
    declaration, but not ours. Values and errors differ by at most the given parts of RooFit's error.
    """
    yield _HEADER
    if run.root is None:
        yield [_NEEDS_ROOT]
        return
    with _roofit(run.root) as roofit:
        _fit_row(run, roofit, STUDIES[1])  # Both programs load what they need.
        for name, cases in {"tutorials": TUTORIALS, "others": OTHERS, "example": [MASS_CATEGORIES]}.items():
            rows = [_fit_row(run, roofit, case) for case in cases if run.wants(f"{name} {case.name}")]
            yield from rows
            yield from _summary(name, rows)


def roofit_studies(run: Run) -> Table:
    """1,000 toys of 1,000 events, drawn and fitted, beside RooMCStudy. The toys differ, so by chance the means do by
    about 0.05 of the spread, and the spreads by 0.03.
    """
    yield ["model", "templfit s", "RooFit s", "ratio", "means", "spreads"]
    if run.root is None:
        yield [_NEEDS_ROOT]
        return
    with _roofit(run.root) as roofit:
        for case in STUDIES:
            if not run.wants(case.name):
                continue
            columns = case.draw(run.seed)
            sizes = [_REHEARSED_TOYS, *[_TOYS] * _STUDY_REPEATS]
            pairs = [(_our_study(case, columns, toys), roofit.ask(case, toys=toys)) for toys in sizes][1:]
            ours, theirs = (min(answer.seconds for answer in answers) for answers in zip(*pairs, strict=True))
            yield [case.name, ours, theirs, theirs / ours, *_gaps(*pairs[-1])]
