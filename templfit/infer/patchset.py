"""CLs or limits at every point of a patchset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from hashlib import sha256
from typing import Any, NotRequired, TypedDict

from templfit.base.errors import FitWarning, InputError, TemplfitError, TemplfitWarning, announce, choose, listing
from templfit.base.files import PathLike
from templfit.base.jsontext import compact
from templfit.base.parallel import Workers
from templfit.base.tables import Table, significant
from templfit.edit.patchset import PatchSet
from templfit.infer.choices import start_by_name
from templfit.infer.encoding import decode, encode
from templfit.infer.hypotest import hypotest
from templfit.infer.limit import upper_limit
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start
from templfit.infer.result import Record, Result
from templfit.infer.rows import Cell, median_of
from templfit.infer.settings import Bounds, Settings, figure_settings
from templfit.infer.shards import Checkpoint, digest_of, in_shard, shard_settings
from templfit.infer.verb import verb
from templfit.likelihood.compiling import compile_model
from templfit.likelihood.data import Data, DataLike
from templfit.model.declared_model import DeclaredModel

_Saved = float | str | None  # a number as JSON holds it

_FOREIGN_OPTIONS = {"cls": {"cl", "values", "points"}, "limit": {"poi_value"}}
_MOST_FAILURES_NAMED = 5


class PatchsetPoint(TypedDict):
    """It has all the JSON keys of its result, of which these are the main ones."""

    name: str
    values: Sequence[float | str]  # those of the patchset, such as its masses
    index: int  # in the patchset
    error: NotRequired[str]  # instead of a result
    bad_input: NotRequired[bool]  # only while the points are gathered
    warnings: NotRequired[Sequence[str]]  # those that the background does not have
    quantiles: NotRequired[Sequence[float]]
    CLs_obs: NotRequired[_Saved]
    CLs_exp: NotRequired[Sequence[_Saved]]
    observed: NotRequired[_Saved]
    expected: NotRequired[Sequence[_Saved]]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PatchsetResult(Result):
    """Each point has its name, values and the JSON keys of its result; one that failed has an ``error`` instead.

    The values of the POI along a limit's curves are its ``poi_values``.
    """

    kind = "patchset"
    points: tuple[PatchsetPoint, ...]
    labels: tuple[str, ...]
    model_warnings: int  # how many of the warnings are about the background

    @property
    def failures(self) -> int:
        return sum("error" in point for point in self.points)

    def tables(self) -> Iterator[Table]:
        is_cls = self.settings["compute"] == "cls"
        observed = [point.get("CLs_obs") if is_cls else point.get("observed") for point in self.points]
        has_observed = any(value is not None for value in observed)
        header = ["name", *self.labels]
        if has_observed:
            header.append("CLs_obs" if is_cls else "observed")
        rows = []
        for point, value in zip(self.points, observed, strict=True):
            row: list[Cell] = [point["name"], *point["values"]]
            if has_observed:
                row.append(significant(value) if isinstance(value, float) else value)
            if "error" in point:
                row.append("failed")
            else:
                median = median_of(point["quantiles"], point["CLs_exp"] if is_cls else point["expected"])
                row.append(significant(median) if isinstance(median, float) else median)
            rows.append(row)
        yield Table(f"{len(rows)} points, {self.failures} failed", [*header, "median expected"], rows)


@verb
def scan_patchset(
    background: DeclaredModel,
    patchset: PatchSet,
    compute: str = "cls",
    *,
    mask: Sequence[str] = (),
    blind: Sequence[str] = (),
    test_stat: str = "qtilde",
    quantiles: Sequence[float] | None = None,
    toys: int | None = None,
    poi_value: float | None = None,
    cl: float | None = None,
    values: Sequence[float] | None = None,
    points: int | None = None,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
    seed: int = 0,
    ensemble: str = "frequentist",
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = False,
    shard: Shard = None,
    checkpoint: PathLike | None = None,
) -> PatchsetResult:
    """Verify the digest of the background, and then test each signal of a patchset.

    Args:
        background: The workspace that the patches apply to.
        patchset: From ``load_patchset`` or ``PatchSet.create``.
        compute: "cls" runs ``hypotest`` at each point, and "limit" runs ``upper_limit``.
        mask: Channels or bins that are not fitted, as in ``Workspace.model``.
        blind: Channels, bins or parameters that no result may show, as in ``Workspace.model``.
        test_stat: "qtilde" or "q"; with toys also "tevatron" or "lep".
        quantiles: Those of the expected band; by default -2 to +2 sigma.
        toys: How many to draw for each hypothesis. Without them, the asymptotic formulas are used.
        poi_value: For "cls", the value of the POI to test; by default 1.
        cl: For "limit", the confidence level; by default 0.95.
        values: For "limit", as in ``upper_limit``.
        points: For "limit", as in ``upper_limit``.

    >>> workspace = templfit.load("examples/search.json")
    >>> background = templfit.prune(workspace, samples="signal")
    >>> patchset = templfit.PatchSet.create(background, {"m450": ([450], workspace)}, labels=["mass"])
    >>> limit = templfit.scan_patchset(background, patchset, "limit").points[0]["observed"]
    """
    patchset.verify(background)
    choose("computation", compute, _FOREIGN_OPTIONS)
    test = _Test(mask, blind, test_stat, quantiles, toys, poi_value, cl, values, points, seed, ensemble)
    if foreign := _FOREIGN_OPTIONS[compute] & _chosen(test).keys():
        raise InputError(f"the option {min(foreign)!r} does not apply to the computation {compute!r}")
    scan = _Scan(background, patchset, compute, test, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    settings = scan.settings()

    tasks = {name: name for position, name in enumerate(patchset.values) if in_shard(position, shard)}
    saved = Checkpoint(checkpoint, background.digest, [settings])
    # Patching and compiling, in Python, take several times as long as the fits, so threads would gain little.
    with Workers(scan, workers, scheduler, progress) as pool:
        done = saved.complete(pool, _Scan.run_point, tasks, lambda point: decode(PatchsetPoint, point), "points")
    _refuse_common_complaint(done)
    recorded = settings | shard_settings(shard) | figure_settings(background)
    record = Record(settings=recorded, origin=background.digest, warnings=background.warnings)
    return assemble(done, patchset.labels, record)


@dataclass(frozen=True)
class _Test:
    """The options of each point, beside those of its fits."""

    mask: Sequence[str] = ()
    blind: Sequence[str] = ()
    test_stat: str = "qtilde"
    quantiles: Sequence[float] | None = None
    toys: int | None = None
    poi_value: float | None = None
    cl: float | None = None
    values: Sequence[float] | None = None
    points: int | None = None
    seed: int = 0
    ensemble: str = "frequentist"


def _chosen(options: _Test | FitOptions) -> dict[str, Any]:
    """Those that differ from their defaults."""
    given = vars(options)
    return {item.name: given[item.name] for item in fields(options) if given[item.name] != item.default}


@dataclass(frozen=True)
class _Scan:
    """What each worker needs."""

    background: DeclaredModel
    patchset: PatchSet
    compute: str
    test: _Test
    fit_options: FitOptions

    def settings(self) -> Settings:
        chosen = _chosen(self.test) | _chosen(self.fit_options)
        if "start" in chosen:
            chosen["start"] = start_by_name(self.fit_options.start)
        if isinstance(data := self.fit_options.data, Data):
            chosen["data"] = data.label
            chosen["data_digest"] = digest_of(data)
        digest = sha256(compact(self.patchset.document)).hexdigest()
        return Settings(compute=self.compute, patchset=digest) | decode(Settings, encode(chosen))

    def run_point(self, name: str) -> PatchsetPoint:
        values = self.patchset.values
        point = PatchsetPoint(name=name, values=list(values[name]), index=list(values).index(name))
        try:
            result = self._result_at(name)
        except TemplfitError as error:
            return {**point, "error": str(error), "bad_input": isinstance(error, InputError)}
        content = result.content()
        content.pop("toys", None)
        content.pop("context", None)
        if "values" in content:
            content["poi_values"] = content.pop("values")
        return {**point, **decode(PatchsetPoint, content), "warnings": self._new_warnings(name, result)}

    def _result_at(self, name: str) -> Result:
        test = self.test
        declared = self.patchset.apply(self.background, name, verify=False)
        model = compile_model(declared, poi=self.fit_options.poi, mask=test.mask, blind=test.blind)
        options = _chosen(replace(test, mask=(), blind=())) | vars(self.fit_options)
        # The points are already spread over the workers.
        if self.compute == "cls":
            return hypotest(model, workers=1, **options)
        return upper_limit(model, workers=1, **options)

    def _new_warnings(self, name: str, result: Result) -> list[str]:
        source = self.background.source
        known = {message.removeprefix(f"{source}: ") for message in self.background.warnings}
        messages = [message.removeprefix(f"{source} with {name}: ") for message in result.warnings]
        return [message for message in messages if message not in known]


def _refuse_common_complaint(points: list[PatchsetPoint]) -> None:
    """The same complaint at every point is about the options, not the points."""
    refused = [point for point in points if point.pop("bad_input", False)]
    causes = {point["error"].rpartition(": ")[2] for point in refused}
    if len(refused) == len(points) and len(causes) == 1:
        raise InputError(points[0]["error"])


def assemble(points: list[PatchsetPoint], labels: Sequence[str], record: Record) -> PatchsetResult:
    """``record`` has the warnings about the background. Those about the points are added."""
    failed = [point for point in points if "error" in point][:_MOST_FAILURES_NAMED]
    notes = [f"the point {point['name']} failed: {point['error']}" for point in failed]
    announce(notes, FitWarning)
    if warned := [point for point in points if point.get("warnings")]:
        names = listing([point["name"] for point in warned], 3)
        summary = f"{len(warned)} points have warnings of their own ({names}), such as: {warned[0]['warnings'][0]}"
        announce([summary], TemplfitWarning)
        notes.append(summary)
    return PatchsetResult(
        points=tuple(points),
        labels=tuple(labels),
        model_warnings=len(record["warnings"]),
        settings=record["settings"],
        origin=record["origin"],
        warnings=(*record["warnings"], *notes),
    )
