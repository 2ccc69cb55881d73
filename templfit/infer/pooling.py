"""Joining independent runs of tests with toys."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from templfit.base import jsontext
from templfit.base.checks import check_number
from templfit.base.errors import InputError
from templfit.base.files import PathLike, display_name
from templfit.infer.asymptotics import checked_quantiles
from templfit.infer.feldman_cousins import FeldmanCousinsResult
from templfit.infer.hypotest import ToyHypotestResult
from templfit.infer.limit import LimitContext, ToyLimitResult
from templfit.infer.result import Record, Result
from templfit.infer.saved import result_from
from templfit.infer.settings import Settings
from templfit.infer.significance import ToySignificanceResult
from templfit.infer.toys.counting import Context, ToyResult, Toys
from templfit.infer.toys.points import Point
from templfit.infer.verb import verb

_Test = ToyHypotestResult | ToySignificanceResult
_Run = _Test | FeldmanCousinsResult
_SAME_STATISTIC = 1e-3  # above the noise of fits
_SHARED_SETTINGS = ("test_stat", "ensemble", "data", "fixed", "mask")


@verb
def pool(
    parts: Sequence[Result | PathLike], *, quantiles: Sequence[float] | None = None, cl: float | None = None
) -> ToyResult:
    """One CLs, significance or Feldman-Cousins interval from several runs. Those at one value differ in their seeds.

    Args:
        parts: Results of ``hypotest`` at one value, of ``significance`` or of ``feldman_cousins``; or their files.
        quantiles: Those of the expected CLs, instead of the first run's.
        cl: That of the interval, instead of the first run's.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> cls = templfit.pool([templfit.hypotest(model, toys=100, seed=seed) for seed in (1, 2)]).cls
    """
    opened = _opened(parts)
    if belts := [run for run in opened if isinstance(run, FeldmanCousinsResult)]:
        return _pooled_belt(belts, belts[0].cl if cl is None else check_number("cl", cl, 0, 1))
    tests = [run for run in opened if isinstance(run, _Test)]
    if len({test.settings.get("poi_value") for test in tests}) > 1:
        raise InputError("the tests are at several values of the POI, so they give a limit, and no single CLs")
    first = tests[0]
    context: Context = first.context
    if isinstance(first, ToyHypotestResult) and quantiles is not None:
        context = replace(first.context, quantiles=checked_quantiles(quantiles))
    return context.summarise(_joined(tests), _record(tests[0]))


@verb
def pool_limit(
    parts: Sequence[Result | PathLike], *, cl: float = 0.95, quantiles: Sequence[float] | None = None
) -> ToyLimitResult:
    """The upper limit from tests with toys at several values of the POI. Runs at one value are pooled.

    Args:
        parts: Results of ``hypotest`` with toys, or their files.
        cl: The confidence level.
        quantiles: Those of the expected band; by default -2 to +2 sigma.

    >>> model = templfit.load("examples/combination/dimuon.txt").model()
    >>> limit = templfit.pool_limit([templfit.hypotest(model, r, toys=200) for r in (0.5, 1, 2, 4)]).observed
    """
    tests = _opened(parts)
    by_value: dict[float, list[_Test]] = {}
    for test in tests:
        if not isinstance(test, ToyHypotestResult):
            raise InputError("a limit needs the results of CLs tests, not of significances or intervals")
        if test.poi_value > 0:
            by_value.setdefault(test.poi_value, []).append(test)
    if not by_value:
        raise InputError("a limit needs tests at values above 0")
    toys = {}
    for value, runs in by_value.items():
        point = Point(value, runs[0].q)
        joined = _joined(runs)
        toys[point.signal] = joined["signal"]
        toys[point.background] = joined["background"]
    context = LimitContext(
        observed={repr(value): runs[0].q for value, runs in by_value.items()},
        quantiles=checked_quantiles(quantiles),
        cl=check_number("cl", cl, 0, 1),
        poi=tests[0].poi,
    )
    record = _record(tests[0])
    record["settings"].pop("poi_value", None)
    return context.summarise(toys, record)


def _pooled_belt(belts: Sequence[FeldmanCousinsResult], cl: float) -> FeldmanCousinsResult:
    first = belts[0]
    if any(tuple(belt.context.bounds) != tuple(first.context.bounds) for belt in belts):
        raise InputError(f"the runs differ in the bounds of {first.poi}, and so in their statistic")
    by_point: dict[str, list[FeldmanCousinsResult]] = {}
    for belt in belts:
        for text in belt.context.observed:
            by_point.setdefault(text, []).append(belt)
    observed = {text: runs[0].context.observed[text] for text, runs in by_point.items()}
    toys = {}
    for text, runs in by_point.items():
        _check_one_test(runs, [run.context.observed[text] for run in runs])
        label = Point(float(text), observed[text]).signal
        if label in runs[0].toys:
            toys[label] = np.concatenate([run.toys[label] for run in runs])
    record = _record(first)
    record["settings"].update(Settings(cl=cl, values=sorted(map(float, observed))))
    return replace(first.context, observed=observed, cl=cl).summarise(toys, record)


def _opened(parts: Sequence[Result | PathLike]) -> list[_Run]:
    if not parts:
        raise InputError("there is nothing to pool")
    tests: list[_Run] = []
    for position, part in enumerate(parts):
        name = f"result {position}" if isinstance(part, Result) else os.fspath(part)
        test = part if isinstance(part, Result) else result_from(jsontext.read(part), display_name(part))
        if not isinstance(test, _Run) or test.is_shard:
            raise InputError(f"{name}: only whole results of CLs, significance or Feldman-Cousins toys can be pooled")
        first = tests[0] if tests else test
        if (test.kind, test.digest, test.poi) != (first.kind, first.digest, first.poi):
            raise InputError(f"{name}: from another model or calculation than the first")
        for key in _SHARED_SETTINGS:
            if test.settings.get(key) != first.settings.get(key):
                raise InputError(f"{name}: its {key!r} differs from that of the first")
        tests.append(test)
    return tests


def _joined(runs: Sequence[_Test]) -> Toys:
    _check_one_test(runs, [run.q for run in runs])
    return {label: np.concatenate([run.toys[label] for run in runs]) for label in runs[0].toys}


def _check_one_test(runs: Sequence[_Run], observed: Sequence[float]) -> None:
    seeds = [run.settings["seed"] for run in runs]
    if len(set(seeds)) < len(seeds):
        raise InputError(f"two runs of one test have the seed {max(seeds, key=seeds.count)}, and so the same toys")
    if not np.allclose(observed, observed[0], rtol=_SAME_STATISTIC, atol=_SAME_STATISTIC):
        raise InputError("two runs of one test differ in their observed statistic, so their data or options differ")


def _record(first: _Run) -> Record:
    settings = Settings(**first.settings)
    del settings["seed"], settings["toys"]
    return Record(settings=settings, origin=first.origin, warnings=first.warnings[: first.model_warnings])
