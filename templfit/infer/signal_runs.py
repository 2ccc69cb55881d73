"""Testing many signals against one background. Patchsets and tables of yields differ only in how they give models."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from templfit.base.checks import check_number
from templfit.base.errors import FitError, InputError, TemplfitError, choose
from templfit.base.parallel import Workers
from templfit.edit.yields import Yields, sample_of
from templfit.infer.asymptotics import checked_quantiles
from templfit.infer.blinding import pose, without_observed
from templfit.infer.choices import start_by_name
from templfit.infer.encoding import decode, encode
from templfit.infer.hypotest import asymptotic_test, check_tested, hypotest
from templfit.infer.limit import USUAL_CL, asymptotic_limit, upper_limit
from templfit.infer.options import FitOptions, ToyOptions
from templfit.infer.patchset import PatchsetPoint, PatchsetResult, assemble
from templfit.infer.problem import NullFit
from templfit.infer.result import Record, Result
from templfit.infer.settings import Settings, figure_settings
from templfit.infer.shards import Checkpoint, digest_of, in_shard, shard_settings
from templfit.likelihood.compiling import compile_model
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.model.declared_model import DeclaredModel
from templfit.model.modifiers import NormFactor
from templfit.optimize.batch import Minima

_FOREIGN_OPTIONS = {"cls": {"cl", "values", "points"}, "limit": {"poi_value"}}
# Signals in one task. Larger tasks spread the cost of handing them over, but a run needs many to share out.
_LARGEST_TASK = 25
_FEWEST_TASKS = 200


@dataclass(frozen=True)
class SignalTest:
    """The options of each point, beside those of its fits."""

    mask: Sequence[str] = ()
    blind: Sequence[str] = ()
    test_stat: str = "qtilde"
    quantiles: Sequence[float] | None = None
    prefit: bool = False
    toys: int | None = None
    poi_value: float | None = None
    cl: float | None = None
    values: Sequence[float] | None = None
    points: int | None = None
    seed: int = 0
    ensemble: str = "frequentist"


class Signal(NamedTuple):
    """Signals with the same ``family`` are one workspace with other yields, which is compiled only once."""

    family: int
    yields: Yields


class Signals(Protocol):
    @property
    def labels(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...

    def point(self, index: int) -> PatchsetPoint:
        """With its name and values."""

    def signal(self, index: int) -> Signal: ...

    def workspace(self, family: int) -> DeclaredModel: ...


def _chosen(options: SignalTest | FitOptions) -> dict[str, Any]:
    """Those that differ from their defaults."""
    given = vars(options)
    return {item.name: given[item.name] for item in fields(options) if given[item.name] != item.default}


class _Family:
    """A compiled model, and the fit without signal that its variants share."""

    def __init__(self, number: int, model: Model, options: FitOptions) -> None:
        self.number = number
        self.model = model
        self._options = options

    @cached_property
    def _null(self) -> Minima | None:
        if self.model.blinded.data or self.model.blinded.parameters.any():
            return None
        problem = pose(self.model, self._options)
        try:
            return problem.minimise(problem.batch(1).holding(problem.poi, 0.0))
        except FitError:  # Each point then has its own try, and its own message.
            return None

    def null_fit(self, variant: Model, yields: Yields, poi: str) -> NullFit | None:
        is_shared = bool(yields) and variant.outline is self.model.outline
        if not is_shared or self._null is None:
            return None
        if variant.constraints is not self.model.constraints:
            return NullFit(self._null, is_exact=False)
        channels = variant.outline.channels_by_name
        strength = NormFactor(name=poi, data=None)
        vanishes = all(strength in sample_of(channels[channel], name).others for channel, name in yields)
        return NullFit(self._null, is_exact=vanishes)


@dataclass
class SignalRun:
    """What each worker needs."""

    background: DeclaredModel
    signals: Signals
    compute: str
    test: SignalTest
    fit_options: FitOptions

    def __post_init__(self) -> None:
        choose("computation", self.compute, _FOREIGN_OPTIONS)
        if foreign := _FOREIGN_OPTIONS[self.compute] & _chosen(self.test).keys():
            raise InputError(f"the option {min(foreign)!r} does not apply to the computation {self.compute!r}")
        if self.test.poi_value is not None:
            check_tested(self.test.poi_value)
        if self.test.toys is None:
            ToyOptions(ensemble=self.test.ensemble).refuse_without_toys(self.test.test_stat)
        self._latest: _Family | None = None

    def result(self, digest: str, how: ToyOptions) -> PatchsetResult:
        """``digest`` stands for the signals."""
        settings = self._settings(digest)
        indices = [index for index in range(len(self.signals)) if in_shard(index, how.shard)]
        size = 1 if self.test.toys else int(np.clip(len(indices) // _FEWEST_TASKS, 1, _LARGEST_TASK))
        chunks = [indices[first : first + size] for first in range(0, len(indices), size)]
        tasks = {",".join(map(str, chunk)): chunk for chunk in chunks}
        saved = Checkpoint(how.checkpoint, self.background.digest, [settings])
        # A third of a test is spent in Python, and most of compiling, so processes gain more than threads.
        with Workers(self, how.workers, how.scheduler, how.progress) as pool:
            done = saved.complete(pool, SignalRun._points, tasks, partial(decode, list[PatchsetPoint]), "tasks")
        points = [point for task in done for point in task]
        _refuse_common_complaint(points)
        recorded = settings | shard_settings(how.shard) | figure_settings(self.background)
        record = Record(settings=recorded, origin=self.background.digest, warnings=self.background.warnings)
        return assemble(points, self.signals.labels, record)

    def _settings(self, digest: str) -> Settings:
        chosen = _chosen(self.test) | _chosen(self.fit_options)
        if "start" in chosen:
            chosen["start"] = start_by_name(self.fit_options.start)
        if isinstance(data := self.fit_options.data, Data):
            chosen["data"] = data.label
            chosen["data_digest"] = digest_of(data)
        return Settings(compute=self.compute, patchset=digest) | decode(Settings, encode(chosen))

    def _points(self, indices: Sequence[int]) -> list[PatchsetPoint]:
        return [self._point(index) for index in indices]

    def _point(self, index: int) -> PatchsetPoint:
        point = self.signals.point(index)
        signal = self.signals.signal(index)
        family = None
        try:
            family = self._family(signal.family)
            result = self._tested(family, signal.yields)
        except TemplfitError as error:
            message = str(error)
            if family:  # Its model may be named after another point.
                message = message.replace(family.model.source, f"{self.background.source} with {point['name']}", 1)
            return {**point, "error": message, "bad_input": isinstance(error, InputError)}
        content = result.content()
        content.pop("toys", None)
        content.pop("context", None)
        if "values" in content:
            content["poi_values"] = content.pop("values")
        return {**point, **cast(PatchsetPoint, content), "warnings": self._new_warnings(family.model, result)}

    def _family(self, number: int) -> _Family:
        family = self._latest  # On a cluster, another thread may replace it.
        if family is None or family.number != number:
            workspace = self.signals.workspace(number)
            model = compile_model(workspace, poi=self.fit_options.poi, mask=self.test.mask, blind=self.test.blind)
            family = _Family(number, model, self.fit_options)
            self._latest = family
        return family

    def _tested(self, family: _Family, yields: Yields) -> Result:
        test = self.test
        model = family.model.with_checked_yields(yields)
        if test.toys is not None:
            options = _chosen(replace(test, mask=(), blind=())) | vars(self.fit_options)
            # The points are already spread over the workers.
            return (hypotest if self.compute == "cls" else upper_limit)(model, workers=1, **options)
        problem = pose(model, self.fit_options).for_test()
        problem.null_fit = family.null_fit(model, yields, problem.parameters.labels[problem.poi])
        band = checked_quantiles(test.quantiles)
        if self.compute == "cls":
            poi_value = 1.0 if test.poi_value is None else test.poi_value
            return without_observed(asymptotic_test(problem, poi_value, test.test_stat, band, test.prefit))
        cl = check_number("cl", USUAL_CL if test.cl is None else test.cl, 0, 1)
        limit = asymptotic_limit(problem, cl, test.test_stat, band, test.values or (), test.points or 0, test.prefit)
        return without_observed(limit)

    def _new_warnings(self, model: Model, result: Result) -> list[str]:
        known = {message.removeprefix(f"{self.background.source}: ") for message in self.background.warnings}
        messages = [message.removeprefix(f"{model.source}: ") for message in result.warnings]
        return [message for message in messages if message not in known]


def _refuse_common_complaint(points: list[PatchsetPoint]) -> None:
    """The same complaint at every point is about the options, not the points."""
    refused = [point for point in points if point.pop("bad_input", False)]
    causes = {point["error"].rpartition(": ")[2] for point in refused}
    if len(refused) == len(points) and len(causes) == 1:
        raise InputError(points[0]["error"])
