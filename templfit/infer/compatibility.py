"""Whether the channels agree on the POI."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from templfit.base import normal
from templfit.base.errors import InputError
from templfit.base.tables import Table, value_and_error
from templfit.edit.split import split_parameter
from templfit.infer.best_fit import BestFit, best_fit
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import Problem
from templfit.infer.result import Result
from templfit.infer.rows import Labels
from templfit.infer.settings import Bounds, Groups, Settings
from templfit.infer.verb import verb
from templfit.likelihood.compiling import compile_like
from templfit.likelihood.data import DataLike
from templfit.likelihood.model import Model

_JOINT = "combined"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CompatibilityResult(Result):
    """``statistic`` is how far -2 ln L falls if each channel or group gets a POI of its own."""

    kind = "compatibility"
    statistic: float
    ndof: int
    p_value: float
    poi: str
    values: Mapping[str, float]  # by channel or group, and "combined"
    errors: Mapping[str, float]

    def tables(self) -> Iterator[Table]:
        title = f"Compatibility: -2 delta ln L = {self.statistic:.4g}, ndof = {self.ndof}, p = {self.p_value:.3g}"
        labels = Labels(self)
        rows = [
            (labels.channel(name), *value_and_error(value, self.errors[name])) for name, value in self.values.items()
        ]
        yield Table(title, ["", labels.parameter(self.poi), "error"], rows)


@verb
def compatibility(
    model: Model,
    groups: Groups | None = None,
    *,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> CompatibilityResult:
    """One POI against one for each channel with signal, or for each group of channels. Their bounds are lifted.

    Args:
        model: From ``Workspace.model``.
        groups: Channels that share a POI: names or patterns, by the name of their group.

    >>> model = templfit.load("examples/search.json").model()
    >>> p_value = templfit.compatibility(model).p_value
    """
    joint = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    name = joint.parameters.labels[joint.poi]
    joint.refuse_if_weighted("this test")
    split_model, copies = _split(joint, model, groups)

    joint.release(joint.poi)
    joint_fit = best_fit(joint)
    split = joint.with_copies(split_model, _options_of_split(joint, joint_fit), joint.poi)
    # The new model has the same parameters but for the copies, which start where the joint fit has the POI.
    fitted = dict(zip(joint.parameters.labels, joint_fit.x, strict=True))
    split_fit = best_fit(split, np.array([fitted.get(label, fitted[name]) for label in split.parameters.labels]))

    statistic = max(float(2 * (joint_fit.found.value - split_fit.found.value)[0]), 0.0)
    ndof = len(copies) - 1
    estimates = _estimates(split, split_fit, copies) | _estimates(joint, joint_fit, {_JOINT: name})
    return CompatibilityResult(
        statistic=statistic,
        ndof=ndof,
        p_value=normal.chi_square_tail(statistic, ndof),
        poi=name,
        values={group: value for group, (value, _) in estimates.items()},
        errors={group: error for group, (_, error) in estimates.items()},
        **joint.record(Settings(groups=groups)),
    )


def _split(joint: Problem, model: Model, groups: Groups | None) -> tuple[Model, dict[str, str]]:
    """The model with a copy of the POI for each group, and the names of the copies by group."""
    name = joint.parameters.labels[joint.poi]
    not_fitted = [channel for channel, bins in model.channels.items() if joint.masked[bins].all()]
    not_fitted += joint.model.mask.events
    declared, copies = split_parameter(model.workspace, name, groups, not_fitted)
    if _JOINT in copies:
        raise InputError(f"{_JOINT!r} is the name of the joint fit; put that channel in a group of another name")
    if len(copies) < 2:
        raise InputError(f"{model.source}: {name!r} acts in fewer than two channels or groups")
    return compile_like(model, declared), copies


def _options_of_split(joint: Problem, best: BestFit) -> FitOptions:
    """The caller's options, with every pattern spelt out, since it might match the copies."""
    names = joint.parameters
    fixed = {names.labels[k]: float(best.x[k]) for k in np.flatnonzero(joint.fixed)}
    bounded = [k for k in names.positions(joint.options.bounds or ()) if k != joint.poi]
    bounds = {names.labels[k]: (names.low[k], names.high[k]) for k in bounded}
    return replace(joint.options, data=joint.data, poi=None, fixed=fixed, start=None, bounds=bounds)


def _estimates(problem: Problem, best: BestFit, names: Mapping[str, str]) -> dict[str, tuple[float, float]]:
    """The value and the error of each group's parameter."""
    shown = problem.for_errors()
    if shown is not problem:
        best = best_fit(shown)
    values = shown.shown_values(best.x)
    positions = {group: problem.parameters.position(name) for group, name in names.items()}
    return {group: (float(values[k]), float(best.errors[k])) for group, k in positions.items()}
