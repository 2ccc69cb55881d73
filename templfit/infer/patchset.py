"""CLs or limits at every point of a patchset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Unpack

from templfit.base.errors import InputError, TemplfitError, announce, choose, listing
from templfit.base.files import PathLike
from templfit.base.jsontext import Document, compact
from templfit.base.parallel import Workers
from templfit.base.tables import Table
from templfit.edit.patchset import PatchSet
from templfit.infer.choices import start_by_name
from templfit.infer.hypotest import median_of
from templfit.infer.problem import Options
from templfit.infer.result import Result
from templfit.infer.shards import Checkpoint, Shard, in_shard
from templfit.infer.tests import hypotest, upper_limit
from templfit.workspace.workspace import Workspace

_FUNCTIONS: dict[str, Any] = {"cls": hypotest, "limit": upper_limit}
_KEYS = {"cls": ("CLs_obs", "CLs_exp"), "limit": ("observed", "expected")}
_FOREIGN_OPTIONS = {"cls": {"cl", "values", "points"}, "limit": {"poi_value"}}
_OF_MODEL = ("mask", "blind")
_RENAMED = {"values": "poi_values"}  # A point's own values are those of the patchset, such as its masses.


class PointOptions(Options, total=False):
    """Those of ``hypotest`` and ``upper_limit``, and what to mask or blind."""

    mask: Sequence[str]
    blind: Sequence[str]
    test_stat: str
    quantiles: Sequence[float] | None
    toys: int | None
    seed: int
    ensemble: str
    poi_value: float
    cl: float
    values: Sequence[float] | None
    points: int | None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PatchsetResult(Result):
    """Each point has its name, values and the JSON keys of its result; one that failed has an ``error`` instead.

    The values of the POI along a limit's curves are its ``poi_values``.
    """

    kind = "patchset"
    points: tuple[Mapping[str, Any], ...]
    labels: tuple[str, ...]
    model_warnings: int  # how many of the warnings are about the background

    @property
    def failures(self) -> int:
        return sum("error" in point for point in self.points)

    def tables(self) -> Iterator[Table]:
        observed, expected = _KEYS[self.settings["compute"]]
        header = ["name", *self.labels, observed, "median expected"]
        rows: list[list[Any]] = []
        for point in self.points:
            if "error" in point:
                cells: list[Any] = [None, "failed"]
            else:
                cells = [point[observed], median_of(point["quantiles"], point[expected])]
            rows.append([point["name"], *point["values"], *cells])
        if self.settings.get("blind") and all(row[-2] is None for row in rows):
            for row in (header, *rows):
                del row[-2]
        yield Table(f"{len(rows)} points, {self.failures} failed", header, rows)


def _run_point(shared: tuple[Workspace, PatchSet, str, Document], name: str) -> Document:
    background, patchset, compute, options = shared
    point: Document = {"name": name, "values": list(patchset.values[name]), "index": list(patchset.values).index(name)}
    try:
        model = patchset.apply(background, name, verify=False).model(
            poi=options.get("poi"), mask=options.get("mask", ()), blind=options.get("blind", ())
        )
        result = _FUNCTIONS[compute](model, **{key: value for key, value in options.items() if key not in _OF_MODEL})
    except TemplfitError as error:
        return point | {"error": str(error), "bad_input": isinstance(error, InputError)}
    messages = [message.removeprefix(f"{background.source} with {name}: ") for message in result.warnings]
    known = {message.removeprefix(f"{background.source}: ") for message in background.warnings}
    content = {
        _RENAMED.get(key, key): value for key, value in result.content().items() if key not in ("toys", "context")
    }
    return {**point, **content, "warnings": [message for message in messages if message not in known]}


def scan_patchset(
    background: Workspace,
    patchset: PatchSet,
    compute: str = "cls",
    *,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = False,
    shard: Shard = None,
    checkpoint: PathLike | None = None,
    **options: Unpack[PointOptions],
) -> PatchsetResult:
    """Verify the digest, then run ``hypotest`` ("cls") or ``upper_limit`` ("limit") with ``options`` at each point.

    >>> workspace = templfit.load("examples/search.json")
    >>> background = templfit.prune(workspace, samples="signal")
    >>> patchset = templfit.PatchSet.create(background, {"m450": ([450], workspace)}, labels=["mass"])
    >>> limit = templfit.scan_patchset(background, patchset, "limit").points[0]["observed"]
    """
    patchset.verify(background)
    settings = {
        "compute": choose("computation", compute, _FUNCTIONS),
        "patchset": sha256(compact(patchset.document)).hexdigest(),
        **options,
        **({"start": start_by_name(options["start"])} if "start" in options else {}),
    }
    if foreign := _FOREIGN_OPTIONS[compute] & options.keys():
        raise InputError(f"the option {min(foreign)!r} does not apply to the computation {compute!r}")
    names = [name for position, name in enumerate(patchset.values) if in_shard(position, shard)]
    inner: Document = dict(options) | ({"workers": 1} if options.get("toys") else {})
    saved = Checkpoint(checkpoint, lambda: [background.digest(), settings])
    with Workers((background, patchset, compute, inner), workers, scheduler, progress) as pool:
        points = saved.complete(pool, _run_point, {name: name for name in names}, "points")
    # The same complaint at every point is about the options, not the points.
    causes = {point["error"].rpartition(": ")[2] if point.pop("bad_input", False) else None for point in points}
    if len(causes) == 1 and None not in causes:
        raise InputError(points[0]["error"])
    shards = {"shards": [shard[0]], "of": shard[1]} if shard else {}
    return assemble(points, patchset.labels, settings | shards, background.digest, background.warnings)


def assemble(
    points: list[Document], labels: list[str], settings: Document, origin: Any, earlier: tuple[str, ...]
) -> PatchsetResult:
    notes = [f"the point {point['name']} failed: {point['error']}" for point in points if "error" in point][:5]
    if warned := [point for point in points if point.get("warnings")]:
        names = listing([point["name"] for point in warned], 3)
        notes.append(f"{len(warned)} points have warnings of their own ({names}), such as: {warned[0]['warnings'][0]}")
    announce(notes)
    return PatchsetResult(
        points=tuple(points),
        labels=tuple(labels),
        model_warnings=len(earlier),
        settings=settings,
        origin=origin,
        warnings=(*earlier, *notes),
    )
