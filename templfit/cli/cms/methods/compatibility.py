"""ChannelCompatibilityCheck."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import templfit
from templfit.cli.cms.arguments import option, repeated, switch
from templfit.cli.cms.job import Job
from templfit.cli.cms.methods.fit_objects import fit_object
from templfit.cli.cms.methods.fitting import Ends, FittingMethod, intervals
from templfit.cli.cms.values import boolean, number
from templfit.edit.configure import Changes, with_changes
from templfit.formats.rootoutput.values import FitResult
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model


@dataclass(frozen=True, kw_only=True)
class ChannelCompatibilityCheck(FittingMethod):
    signal_strength: float | None = option("--fixedSignalStrength", read=number)
    groups: tuple[str, ...] = repeated("--group", "-g")
    saves_fits: bool = switch("--saveFitResult")
    runs_minos: bool = option("--runMinos", read=boolean, default=True)

    def run(self, job: Job) -> None:
        groups: dict[str, list[str]] = {}
        for channel in job.workspace.all_channels:
            label = next((text for text in self.groups if text in channel.name), channel.name)
            groups.setdefault(label, []).append(channel.name)
        workspace, copies = templfit.split(job.workspace, job.poi, groups)
        item, index = job.workspace.declared.components[job.poi]
        model = with_changes(workspace, Changes(bounds=dict.fromkeys(copies.values(), item.limits(index)))).model()
        self.declare_nll(job)
        job.for_each(lambda data: self._compare(job, model, dict(sorted(copies.items())), data))

    def _compare(self, job: Job, split: Model, copies: Mapping[str, str], data: Data) -> None:
        poi = job.poi
        held = {} if self.signal_strength is None else {poi: self.signal_strength}
        nominal = templfit.fit(job.model, data=data, fixed=held)
        start = {label: nominal.values[label] for label in split.parameters.present(job.model.parameters.labels)}
        alternate = templfit.fit(split, data=data, start=start)
        statistic = max(nominal.twice_nll - alternate.twice_nll, 0.0)
        job.add_row(limit=statistic, at=nominal, branches=self.nll_branches(job, data, nominal.twice_nll))

        common_ends = self._intervals(job, job.model, data, nominal, [] if held else [poi])
        ends = self._intervals(job, split, data, alternate, list(copies.values()))
        first = f"fixed at {held[poi]:7.4f}" if held else _estimate(nominal, poi, common_ends)
        lines = [f"Nominal fit  : {poi} {first}"]
        for label, name in copies.items():
            lines.append(f"Alternate fit: {poi} {_estimate(alternate, name, ends)}   in channel {label}")
        job.say(" --- ChannelCompatibilityCheck --- ", *lines, f"Chi2-like compatibility variable: {statistic:g}")

        if self.saves_fits:
            offset = nominal.twice_nll / 2
            names = {name: f"_ChannelCompatibilityCheck_{poi}_{label}" for label, name in copies.items()}
            job.contents["fit_nominal"] = fit_object(job.model, data, nominal, common_ends, offset)
            job.contents["fit_alternate"] = _renamed(fit_object(split, data, alternate, ends, offset), names)

    def _intervals(
        self, job: Job, model: Model, data: Data, best: templfit.FitResult, names: list[str]
    ) -> dict[str, Ends]:
        return intervals(model, data, best, names, self.narrow_cl(job)) if self.runs_minos else {}


def _estimate(best: templfit.FitResult, name: str, ends: Mapping[str, Ends]) -> str:
    value = best.values[name]
    if name not in ends:
        return f"= {value:7.4f}  +/- {best.errors[name]:6.4f}"
    return f"= {value:7.4f}  {-(value - ends[name].low):+6.4f}/{ends[name].high - value:+6.4f}"


def _renamed(fit: FitResult, names: Mapping[str, str]) -> FitResult:
    final = [item._replace(name=names.get(item.name, item.name)) for item in fit.final]
    initial = [item._replace(name=names.get(item.name, item.name)) for item in fit.initial]
    return replace(fit, final=final, initial=initial)
