"""CollectLimits and CollectGoodnessOfFit: from the trees of many files to JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from templfit.base import jsontext
from templfit.base.errors import InputError
from templfit.cli.cms.arguments import option, repeated, switch
from templfit.cli.cms.job import OBSERVED
from templfit.cli.cms.tool.placement import Tool
from templfit.cli.cms.values import number
from templfit.cli.outputs import write_out
from templfit.formats.rootoutput.read import read_tree

_BAND = {"exp-2": 0.025, "exp-1": 0.16, "exp0": 0.5, "exp+1": 0.84, "exp+2": 0.975}
_DIGITS = 3  # that tell quantiles apart in single precision
_LAST_COMMON_BRANCH = "quantileExpected"

Row = Mapping[str, float]


def limit_rows(path: Path | str, needed: Sequence[str] = ()) -> list[Row]:
    branches = read_tree(Path(path), "limit")
    for name in ("limit", "limitErr", "mh", "iToy", _LAST_COMMON_BRANCH, *needed):
        if name not in branches:
            raise InputError(f"{path}: the tree has no branch {name!r}")
    columns = [column.tolist() for column in branches.values()]
    return [dict(zip(branches, values, strict=True)) for values in zip(*columns, strict=True)]


@dataclass(frozen=True, kw_only=True)
class _Collector(Tool):
    uses_folders: bool = switch("--use-dirs")

    accepted = "--mass/-m="

    def collect(self, paths: Sequence[str], output: str) -> None:
        if flags := [word for word in paths if word.startswith("-")]:
            raise InputError(f"there is no flag {flags[0]} here")
        if not paths:
            raise InputError("give the files to collect")
        by_output: dict[str, dict[str, list[Row]]] = {}
        for path in paths:
            name = output.replace(".json", f"_{_label(Path(path))}.json") if self.uses_folders else output
            by_mass = by_output.setdefault(name, {})
            for row in limit_rows(path):
                by_mass.setdefault(str(row["mh"]), []).append(row)
        documents = {
            name: {mass: self.summary(mass, by_mass[mass]) for mass in sorted(by_mass)}
            for name, by_mass in by_output.items()
        }
        for name, document in documents.items():
            jsontext.write(name, document)
            write_out(f">> Writing output {name}")

    def summary(self, mass: str, rows: Sequence[Row]) -> Mapping[str, object]:
        raise NotImplementedError


def _label(path: Path) -> str:
    """The name of its folder, or of the one above if that is a mass."""
    for folder in path.parts[-2:-4:-1]:
        try:
            number(folder)
        except InputError:
            return folder
    return "default"


@dataclass(frozen=True, kw_only=True)
class CollectLimits(_Collector):
    output: str = option("--output", "-o", default="limits.json")
    with_errors: bool = switch("--limit-err")

    refused = "--toys"

    def run(self, others: list[str]) -> None:
        self.collect(others, self.output)

    def summary(self, mass: str, rows: Sequence[Row]) -> Mapping[str, object]:
        keys = {OBSERVED: "obs"} | {quantile: key for key, quantile in _BAND.items()}
        limits = {}
        for row in rows:
            if key := keys.get(round(row["quantileExpected"], _DIGITS)):
                limits[key] = row["limit"]
                if self.with_errors:
                    limits[f"{key}_err"] = row["limitErr"]
        return dict(sorted(limits.items()))


@dataclass(frozen=True, kw_only=True)
class CollectGoodnessOfFit(_Collector):
    inputs: tuple[str, ...] = repeated("--input", greedy=True)
    output: str = option("--output", "-o", default="gof.json")

    def run(self, others: list[str]) -> None:
        self.collect([*self.inputs, *others], self.output)

    def summary(self, mass: str, rows: Sequence[Row]) -> Mapping[str, object]:
        results = [row for row in rows if row["quantileExpected"] == OBSERVED]
        channels = list(_channels(rows[0]))
        if channels:
            return {channel: _comparison(mass, results, channel) for channel in sorted(channels)}
        return _comparison(mass, results, "limit")


def _channels(row: Row) -> Iterator[str]:
    names = list(row)
    return (name for name in names[names.index(_LAST_COMMON_BRANCH) + 1 :] if not name.startswith("tracked"))


def _comparison(mass: str, rows: Sequence[Row], branch: str) -> Mapping[str, object]:
    if not all(branch in row for row in rows):
        raise InputError(f"the files are of different algorithms or models: some have no branch {branch!r}")
    observed = [row[branch] for row in rows if row["iToy"] <= 0]
    toys = [row[branch] for row in rows if row["iToy"] > 0]
    if not observed or not toys:
        raise InputError(f"no file has {'toys' if observed else 'the observed statistic'} for the mass {mass}")
    return {"obs": observed[-1:], "p": float(np.mean(np.array(toys) >= observed[-1])), "toy": toys}
