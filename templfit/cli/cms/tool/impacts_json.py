"""The JSON of impacts, from the files of the earlier steps."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from templfit.base import jsontext
from templfit.base.errors import InputError
from templfit.base.files import read_bytes
from templfit.cli.cms.methods.fit_objects import before_fit
from templfit.cli.cms.names import MC_STATS, groups_of
from templfit.cli.cms.tool.collect import limit_rows
from templfit.formats.rootoutput.read import read_texts
from templfit.formats.rootoutput.values import Contents, Text
from templfit.infer.fit import FitResult
from templfit.likelihood.model import Model
from templfit.model.parameters import ParameterSet

# By the name of a parameter, its values as another is at its low end, at the best fit and at its high end.
Shifts = Mapping[str, Sequence[float]]

_APPROXIMATE = "shifts"
_WIDE_BELOW = 0.1  # the size of the quantile of the ends of a 95% interval


def saved_shifts(path: Path, names: Sequence[str], pair: int = 0) -> Shifts:
    """From the first row of a tree, and one of the pairs that follow it."""
    rows = [row for row in limit_rows(path, names) if abs(row["quantileExpected"]) > _WIDE_BELOW]
    ends = rows[1 + 2 * pair : 3 + 2 * pair]
    if len(ends) < 2:
        raise InputError(f"{path}: the tree has too few rows")
    low, high = ends
    return {name: [low[name], rows[0][name], high[name]] for name in names}


def approximate_contents(best: FitResult, parameters: Sequence[str], pois: Sequence[str]) -> Contents:
    """The shifts that the covariance gives, for the POIs and those parameters that have an error."""
    shifts = {}
    for name in (*pois, *parameters):
        if (error := best.errors[name]) > 0:
            steps = {other: best.covariance[name, other] / error for other in (name, *pois)}
            shifts[name] = {other: best.values[other] + step * np.array([-1, 0, 1]) for other, step in steps.items()}
    return {_APPROXIMATE: Text(jsontext.compact(shifts).decode())}


def approximate_shifts(path: Path) -> Mapping[str, Shifts]:
    text = read_texts(read_bytes(path), str(path)).get(_APPROXIMATE)
    if text is None:
        raise InputError(f"{path}: it is not from templfit's --approx with --doFits")
    shifts: Mapping[str, Shifts] = jsontext.parse(text, str(path))
    return shifts


def parameter_entries(model: Model, shifts: Mapping[str, Shifts], pois: Sequence[str]) -> list[dict[str, object]]:
    groups = {group: set(members) for group, members in groups_of(model.workspace).items() if group != MC_STATS}
    entries = []
    for prefit in before_fit(model, model.observed, list(shifts)):
        name = prefit.name
        below, above = prefit.asymmetric_errors or (0.0, 0.0)
        entry: dict[str, object] = {
            "name": name,
            "type": _type_of(model.workspace.declared.components[name][0]),
            "groups": sorted(group for group, members in groups.items() if name in members),
            "prefit": [prefit.value + below, prefit.value, prefit.value + above],
            "fit": shifts[name][name],
        }
        for poi in pois:
            low, best, high = shifts[name][poi]
            entry[poi] = [low, best, high]
            entry[f"impact_{poi}"] = max(abs(low - best), abs(high - best))
        entries.append(dict(sorted(entry.items())))
    return entries


def _type_of(parameter: ParameterSet) -> str:
    if parameter.constraint == "gaussian":
        return "AsymmetricGaussian" if parameter.sigmas_low else "Gaussian"
    return {"poisson": "Poisson", "none": "Unconstrained"}.get(parameter.constraint, "Unrecognised")
