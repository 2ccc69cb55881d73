"""The result of testing many signals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import FitWarning, TemplfitWarning, announce, counted, listing
from templfit.base.tables import Table, significant
from templfit.infer.asymptotics import SIGMA_QUANTILES
from templfit.infer.encoding import numbers
from templfit.infer.result import Record, Result
from templfit.infer.rows import Cell, median_of

_Saved = float | str | None  # a number as JSON holds it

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

    @property
    def observed(self) -> Array:
        """The CLs or limit of each point; NaN if it failed or is blinded."""
        is_cls = self.settings["compute"] == "cls"
        return np.array(numbers([point.get("CLs_obs") if is_cls else point.get("observed") for point in self.points]))

    @property
    def expected(self) -> Array:
        """[points, quantiles]"""
        bands = [point.get("CLs_exp") or point.get("expected") for point in self.points]
        missing = [None] * len(self.settings.get("quantiles") or SIGMA_QUANTILES)
        return np.array(numbers([band or missing for band in bands])).reshape(len(bands), len(missing))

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


def assemble(points: list[PatchsetPoint], labels: Sequence[str], record: Record) -> PatchsetResult:
    """``record`` has the warnings about the background. Those about the points are added."""
    failed = [point for point in points if "error" in point][:_MOST_FAILURES_NAMED]
    notes = [f"the point {point['name']} failed: {point['error']}" for point in failed]
    announce(notes, FitWarning)
    if warned := [point for point in points if point.get("warnings")]:
        names = listing([repr(point["name"]) for point in warned], 3)
        example = warned[0]["warnings"][0]
        summary = f"there are warnings for {counted(len(warned), 'point')} ({names}), such as: {example}"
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
