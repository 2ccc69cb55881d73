"""The project's speed targets, each beside what was measured."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter
from pathlib import Path

import numpy as np

from validation import target_works, timings
from validation.answers import Figure, difference
from validation.benchmark_run import Cell, Run, Table
from validation.common import atlas_workspace, expected, folders
from validation.jobs import PROJECT, Job, JobError, Measurement, last_words, measure, run_python
from validation.stopwatch import ONE_THREAD, run_process

_BASELINE = "0.2.0"
_EXAMPLE = PROJECT / "examples" / "search.json"
_HS3_BINS = 4000
_HS3_STRETCH = 4
_LINEAR_GROWTH = 5  # For four times the size. Quadratic work grows 16 times, and caches make linear work exceed 4.
_COMMAND_REPEATS = 9
_COMMAND_TOLERANCE = 1e-4  # The parameters of the example are of order 1.
_LOAD_AND_COMPILE = "import sys, templfit; templfit.load(sys.argv[1]).model()"

_job = partial(Job, target_works.__name__)
_measure = cache(measure)


@dataclass(frozen=True)
class Comparison:
    """Our figure beside another's. ``remark`` says what is missing, or which of several cases this is."""

    ours: float | None = None
    theirs: float | None = None
    peer: str = ""
    is_checked: bool = False
    difference: str | None = None
    remark: str = ""

    @property
    def ratio(self) -> float | None:
        if self.ours is None or self.theirs is None:
            return None
        return self.theirs / self.ours

    def answer(self) -> str:
        if self.difference:
            return f"differs: {self.difference}"
        return "same" if self.is_checked else "not compared"


@dataclass(frozen=True)
class Faster:
    """The other's time over ours is to be at least this."""

    times: int
    unit = "s"

    def __str__(self) -> str:
        return "no slower" if self.times == 1 else f"{self.times:,} times"

    def ratio(self, found: Comparison) -> float | None:
        return found.ratio

    def is_met(self, found: Comparison) -> bool | None:
        return None if found.ratio is None else found.ratio >= self.times


@dataclass(frozen=True)
class Grows:
    """Our time over our time for a smaller model is to be at most this."""

    times: int
    unit = "s"

    def __str__(self) -> str:
        return f"at most {self.times} times as long"

    def ratio(self, found: Comparison) -> float | None:
        return None if found.ratio is None else 1 / found.ratio

    def is_met(self, found: Comparison) -> bool | None:
        growth = self.ratio(found)
        return None if growth is None else growth <= self.times


@dataclass(frozen=True)
class Under:
    """Our peak memory is to stay under this."""

    megabytes: int
    unit = "MB"

    def __str__(self) -> str:
        return f"under {self.megabytes} MB"

    def ratio(self, found: Comparison) -> float | None:
        return found.ratio

    def is_met(self, found: Comparison) -> bool | None:
        return None if found.ours is None else found.ours < self.megabytes


@dataclass(frozen=True)
class Target:
    work: str
    goal: Faster | Grows | Under
    compare: Callable[[Run], Comparison]


def _targets() -> Iterator[Target]:
    yield Target("hypotest, ATLAS corpus, geometric mean", Faster(300), _mean_hypotest)
    yield Target("hypotest, ATLAS corpus, worst model", Faster(50), _worst_hypotest)
    yield Target("Toys, 1Lbb, for one toy", Faster(1000), _toys)
    yield Target("Fit, eft 30", Faster(10), partial(_along_axis, "fit", "eft", 30))
    yield Target("Fit, formulas 1000", Faster(10), partial(_along_axis, "fit", "formulas", 1000))
    yield Target("Posterior, examples/search.json", Faster(10), _posterior)
    yield Target("Intervals, unfolding 200", Faster(5), partial(_along_axis, "interval", "unfolding", 200))
    yield Target("Default impacts, bins 2000", Faster(5), partial(_along_axis, "impacts", "bins", 2000))
    yield Target("2-D scan, 1Lbb, 30 x 30", Faster(4), _scan)
    yield Target("Limit, bins-misfit 10000", Faster(3), partial(_along_axis, "upper_limit", "bins-misfit", 10_000))
    yield Target(f"Writing HS3, bins {_HS3_BINS}", Faster(5), partial(_along_axis, "write HS3", "bins", _HS3_BINS))
    yield Target(f"Writing HS3 is linear, bins {_HS3_STRETCH * _HS3_BINS}", Grows(_LINEAR_GROWTH), _hs3_growth)
    yield Target("Loading a card with thousands of TH1", Faster(5), _card)
    yield Target("Peak memory of 20 toys, bins 10000", Under(300), _toy_memory)
    for shape in timings.LARGE_SHAPES:
        yield Target(f"Compiling, {shape}", Faster(1), partial(_compiling, shape))
    yield Target("Small command, templfit fit examples/search.json", Faster(1), _small_command)


@cache
def _comparisons(run: Run) -> list[tuple[Target, Comparison]]:
    found = []
    for target in _targets():
        if not run.wants(target.work):
            continue
        print(f"timing: {target.work}", file=sys.stderr)
        try:
            found.append((target, target.compare(run)))
        except JobError as error:
            found.append((target, Comparison(remark=f"failed: {error}")))
    return found


def targets(run: Run) -> Table:
    """Times are CPU time on one thread. A target is met only if the answer does not differ.

    The answer is compared with the corpus's reference for hypotest, and otherwise with that of the baseline.
    """
    yield ["work", "templfit", "beside", "theirs", "ratio", "target", "met", "answer", "remark"]
    for target, found in _comparisons(run):
        goal = target.goal
        yield [
            target.work,
            _with_unit(found.ours, goal.unit),
            found.peer,
            _with_unit(found.theirs, goal.unit),
            _rounded(goal.ratio(found)),
            str(goal),
            _verdict(target, found),
            found.answer(),
            found.remark,
        ]


def _rounded(figure: float | None) -> Cell:
    """To three digits, without an exponent."""
    return None if figure is None else np.format_float_positional(figure, precision=3, fractional=False, trim="-")


def _with_unit(figure: float | None, unit: str) -> Cell:
    return None if figure is None else f"{_rounded(figure)} {unit}"


def _verdict(target: Target, found: Comparison) -> str:
    is_met = target.goal.is_met(found)
    if is_met is None:
        return "not run"
    return "yes" if is_met and not found.difference else "no"


def draw_ratios(run: Run, path: Path) -> None:
    """A chart for the manual, of the work that is meant to be faster than another program's."""
    from matplotlib.figure import Figure as Chart

    ratios = {
        f"{target.work} ({found.peer})": found.ratio
        for target, found in _comparisons(run)
        if isinstance(target.goal, Faster) and target.goal.times > 1 and found.ratio is not None
    }
    axes = Chart(figsize=(9, 1 + 0.32 * len(ratios)), layout="constrained").subplots()
    bars = axes.barh(list(ratios), list(ratios.values()), color="#5790fc", log=True)
    axes.bar_label(bars, [_rounded(ratio) for ratio in ratios.values()], padding=3)
    shown = [1, *ratios.values()]
    axes.set(xlabel="Times faster than the program in brackets", xlim=(0.8 * min(shown), 3 * max(shown)))
    axes.invert_yaxis()
    axes.figure.savefig(path, dpi=110)


def _beside_baseline(run: Run, job: Job, cost: Callable[[Measurement], float] = attrgetter("seconds")) -> Comparison:
    ours = _measure(job)
    if run.baseline is None:
        return Comparison(cost(ours), remark="needs --baseline")
    theirs = _measure(job, run.baseline)
    differs = difference(ours.answer, theirs.answer)
    return Comparison(cost(ours), cost(theirs), _BASELINE, is_checked=True, difference=differs)


def _axis_job(run: Run, work: str, axis: str, size: int) -> Job:
    return _job(work, run.along_axis(axis, size), rehearsal=run.rehearsal(axis))


def _atlas_job(work: str, folder: Path, rehearsal: str | None = None) -> Job:
    return _job(work, str(folder / "workspace.json.gz"), (str(folder / "signal.json"),), rehearsal)


def _along_axis(work: str, axis: str, size: int, run: Run) -> Comparison:
    return _beside_baseline(run, _axis_job(run, work, axis, size))


def _hypotest(folder: Path) -> Comparison:
    ours = _measure(_atlas_job("hypotest", folder))
    theirs, _ = timings.nextstat_hypotest(folder)
    differs = difference(ours.answer, {"CLs": Figure(expected(folder)["CLs_obs"], 0.0)})
    if differs:
        differs = f"in {folder.name}, {differs}"
    return Comparison(ours.seconds, theirs, "NextStat", is_checked=True, difference=differs, remark=folder.name)


def _hypotests(run: Run) -> Sequence[Comparison]:
    return [_hypotest(folder) for folder in folders(run.corpus / "atlas")]


def _mean_hypotest(run: Run) -> Comparison:
    cases = _hypotests(run)
    return Comparison(
        statistics.geometric_mean([case.ours for case in cases]),
        statistics.geometric_mean([case.theirs for case in cases]),
        "NextStat",
        is_checked=True,
        difference=next((case.difference for case in cases if case.difference), None),
        remark=f"{len(cases)} models",
    )


def _worst_hypotest(run: Run) -> Comparison:
    return min(_hypotests(run), key=lambda case: case.ratio)


def _toys(run: Run) -> Comparison:
    """NextStat takes too long for a CLs from toys, so the baseline checks ours."""
    folder = run.corpus / "atlas" / "1Lbb"
    checked = _beside_baseline(run, _atlas_job("many toys", folder, rehearsal=str(_EXAMPLE)))
    ours = checked.ours / (2 * target_works.TOYS_FOR_SPEED)
    theirs = timings.nextstat_toy_seconds(atlas_workspace(folder), timings.NEXTSTAT_ATLAS_TOYS)
    return Comparison(ours, theirs, "NextStat", checked.is_checked, checked.difference)


def _posterior(run: Run) -> Comparison:
    return _beside_baseline(run, _job("posterior", str(_EXAMPLE)))


def _scan(run: Run) -> Comparison:
    return _beside_baseline(run, _atlas_job("scan of 1Lbb", run.corpus / "atlas" / "1Lbb"))


def _hs3_growth(run: Run) -> Comparison:
    small = _measure(_axis_job(run, "write HS3", "bins", _HS3_BINS))
    large = _measure(_axis_job(run, "write HS3", "bins", _HS3_STRETCH * _HS3_BINS))
    return Comparison(large.seconds, small.seconds, f"bins {_HS3_BINS}")


def _card(run: Run) -> Comparison:
    """Both are whole processes, from the card to a model that is ready to be fitted."""
    if run.card is None:
        return Comparison(remark="needs --card and --text2workspace")
    checked = _beside_baseline(run, _job("compile", str(run.card), repeats=1))  # This also compiles the bytecode.
    ours = run_python(PROJECT, ["-c", _LOAD_AND_COMPILE, run.card]).cpu_seconds
    if run.text2workspace is None:
        return Comparison(ours, None, "", checked.is_checked, checked.difference, "needs --text2workspace")
    words = [run.text2workspace, run.card, "-o", run.scratch / "workspace.root"]
    try:
        theirs = run_process(words, run.card.parent, os.environ | ONE_THREAD).cpu_seconds
    except subprocess.CalledProcessError as error:
        raise JobError(f"text2workspace: {last_words(error)}") from None
    return Comparison(ours, theirs, "text2workspace", checked.is_checked, checked.difference)


def _toy_memory(run: Run) -> Comparison:
    job = _job("20 toys", run.along_axis("bins", 10_000), rehearsal=run.rehearsal("bins"), repeats=1)
    return _beside_baseline(run, job, attrgetter("megabytes"))


def _compiling(shape: str, run: Run) -> Comparison:
    return _beside_baseline(run, _job("compile", run.large_shape(shape), rehearsal=str(_EXAMPLE), repeats=5))


def _small_command(run: Run) -> Comparison:
    words = ["-m", "templfit", "fit", _EXAMPLE]
    if run.baseline is None:
        best = min(run_python(PROJECT, words).cpu_seconds for _ in range(_COMMAND_REPEATS))
        return Comparison(best, remark="needs --baseline")
    # In turns, since the two are close and the machine's load drifts.
    pairs = [(run_python(PROJECT, words), run_python(run.baseline, words)) for _ in range(_COMMAND_REPEATS)]
    ours, theirs = (min(runs, key=lambda finished: finished.cpu_seconds) for runs in zip(*pairs, strict=True))
    differs = difference(_fitted_values(ours.output), _fitted_values(theirs.output))
    return Comparison(ours.cpu_seconds, theirs.cpu_seconds, _BASELINE, is_checked=True, difference=differs)


def _fitted_values(output: str) -> dict[str, Figure]:
    return {
        f"{name}[{k}]": Figure(value, _COMMAND_TOLERANCE)
        for name, values in json.loads(output)["mle_parameters"].items()
        for k, value in enumerate(values)
    }
