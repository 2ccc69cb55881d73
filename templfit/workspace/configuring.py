"""Workspaces that keep the choices which are otherwise made for one calculation."""

from collections.abc import Sequence
from typing import NamedTuple

from templfit.base.lists import as_list
from templfit.edit.configure import Changes, with_changes
from templfit.edit.editing import matching, names_of
from templfit.edit.split import split_parameter
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import Problem
from templfit.infer.settings import Bounds, Groups
from templfit.workspace.workspace import Workspace

Names = Sequence[str] | str


def configure(
    workspace: Workspace,
    *,
    start: Start = None,
    bounds: Bounds | None = None,
    fixed: Fixed = None,
    free: Names = (),
    unconstrained: Names = (),
    poi: Names | None = None,
    mask: Names = (),
) -> Workspace:
    """The workspace with other settings of its parameters. With a fit as ``start``, it is a snapshot of that fit.

    ``start``, ``bounds`` and ``fixed`` mean what they do in a fit, and move no constraint.
    ``free`` releases fixed parameters, and ``unconstrained`` drops the constraints of parameters.
    ``poi`` names the parameters of interest, and ``mask`` the channels that are predicted but not fitted.

    >>> workspace = templfit.load("examples/search.json")
    >>> statistical = templfit.configure(workspace, start=templfit.fit(workspace.model()), fixed="constrained")
    """
    model = workspace.model(poi=poi)
    problem = Problem(model, FitOptions(fixed=fixed, start=start, bounds=bounds))
    names = problem.parameters
    labels = names.labels
    moved = (problem.start != model.parameters.inits).nonzero()[0]
    changes = Changes(
        values={labels[k]: problem.start[k] for k in moved},
        fixed={labels[k]: False for k in names.positions(free)} | {labels[k]: True for k in problem.held_by_caller},
        bounds={labels[k]: (float(names.low[k]), float(names.high[k])) for k in names.positions(bounds or ())},
        unconstrained={labels[k] for k in names.positions(unconstrained)},
        pois=None if poi is None else as_list(poi),
        masked=dict.fromkeys(matching(mask, names_of(workspace.all_channels), "channel", workspace.source), True),
    )
    return with_changes(workspace, changes)


class Split(NamedTuple):
    workspace: Workspace  # Its POIs are the copies.
    copies: dict[str, str]  # their names, by channel or group


def split(workspace: Workspace, parameter: str, groups: Groups | None = None) -> Split:
    """Give each fitted channel, or each of the ``groups`` of channels, an unbounded copy of a free parameter.

    >>> separate = templfit.split(templfit.load("examples/search.json"), "norm_top").workspace
    """
    masked = [channel.name for channel in workspace.channels if channel.masked_bins.all()]
    masked += [channel.name for channel in workspace.unbinned_channels if channel.masked]
    return Split(*split_parameter(workspace, parameter, groups, masked))
