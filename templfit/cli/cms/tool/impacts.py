"""Impacts, in the three steps of Combine's tool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import templfit
from templfit.base import jsontext
from templfit.base.errors import FitError, InputError, announce, listing, suggest
from templfit.base.patterns import is_regex, regex_of
from templfit.cli.cms import combine
from templfit.cli.cms.arguments import option, switch
from templfit.cli.cms.files import write_files
from templfit.cli.cms.inputs import open_input
from templfit.cli.cms.job import OBSERVED, Job
from templfit.cli.cms.methods.fitting import intervals
from templfit.cli.cms.methods.multidim import MultiDimFit
from templfit.cli.cms.methods.multidim_rows import Fits
from templfit.cli.cms.options import Common
from templfit.cli.cms.state import assigned
from templfit.cli.cms.tool.impacts_json import approximate_contents, approximate_shifts, parameter_entries, saved_shifts
from templfit.cli.cms.tool.placement import Tool, as_passed_on, run_all
from templfit.cli.cms.values import names, one_of
from templfit.cli.outputs import write_out
from templfit.formats.packed_workspace import PackedWorkspace


def _unquoted_names(text: str) -> tuple[str, ...]:
    return names("".join(as_passed_on([text])))


@dataclass(frozen=True, kw_only=True)
class Impacts(Tool):
    does_initial_fit: bool = switch("--doInitialFit")
    does_fits: bool = switch("--doFits")
    output: str | None = option("--output", "-o")
    named: tuple[str, ...] = option("--named", read=_unquoted_names, default=())
    excluded: tuple[str, ...] = option("--exclude", read=_unquoted_names, default=())
    lacks_initial_fit: bool = switch("--noInitialFit")
    approximation: str | None = option("--approx", read=one_of("hesse", "robust"))
    name: str = option("--name", "-n", default="Test")
    mass: str | None = option("--mass", "-m")

    accepted = "--allPars --splitInitial"

    def run(self, others: list[str]) -> None:
        if self.mass is None:
            raise InputError("-M Impacts needs a mass: -m MASS")
        if not (self.does_initial_fit or self.does_fits or self.output):
            raise InputError("-M Impacts needs one of its steps: --doInitialFit, --doFits or --output FILE")
        options, method = combine.parse(["-M", "MultiDimFit", "-m", self.mass, *as_passed_on(others)])
        assert isinstance(method, MultiDimFit)
        packed = open_input(options)
        present = [name for name in packed.workspace.pois if name in packed.workspace.declared.components]
        options = replace(options, new_pois=options.new_pois or tuple(present))
        write_out(f"Have POIs: {list(options.new_pois)}")
        if self.is_dry_run:
            return
        if self.does_initial_fit and self.approximation:
            write_out("--approx needs no initial fit")
            return
        if self.does_initial_fit:
            job = Job(packed, self._initial_fit(options), method)
            replace(method, algorithm="singles", parameters=()).run(job)
            job.save()
            return
        parameters = self._parameters(packed, options.new_pois)
        write_out(f"Have parameters: {len(parameters)}")
        if self.does_fits and self.approximation:
            self._approximate(Job(packed, options, method), parameters)
        elif self.does_fits:
            self._fit(Job(packed, options, method), replace(method, algorithm="impact"), parameters)
        if self.output:
            jsontext.write(self.output, self._document(packed, options, parameters))

    def _initial_fit(self, options: Common) -> Common:
        return replace(options, name=f"_initialFit_{self.name}")

    def _approximate_file(self, options: Common) -> Path:
        return replace(options, name=f"_approxFit_{self.name}").output_path()

    def _fit_of(self, options: Common, parameter: str) -> Common:
        return replace(options, name=f"_paramFit_{self.name}_{parameter}")

    def _parameters(self, packed: PackedWorkspace, pois: Sequence[str]) -> list[str]:
        components = packed.workspace.declared.components
        for name in self.named:
            if name not in components:
                raise InputError(f"--named: there is no parameter {name!r}{suggest(name, components)}")
        floating = [label for label, (item, index) in components.items() if not (item.fixed[index] or item.penalties)]
        patterns = [regex_of(word) for word in self.excluded if is_regex(word)]
        return [
            name
            for name in self.named or sorted(floating)
            if name not in (*pois, *self.excluded) and not any(pattern.search(name) for pattern in patterns)
        ]

    def _fit(self, job: Job, method: MultiDimFit, parameters: Sequence[str]) -> None:
        """One best fit, and one search for all intervals, serve the files of all parameters."""
        if len(job.sets) > 1:
            raise InputError("impacts take one data set, and not several toys")
        options = job.options
        fits = Fits(job, job.sets[0].data, held=(), saved=())
        free = [name for name in parameters if job.is_free(name)]
        ends = intervals(job.model, fits.data, fits.best, free, method.narrow_cl(job))
        fits.constants = method.nll_branches(job, fits.data, fits.best.twice_nll)

        def write_file(name: str) -> None:
            job.start_output(self._fit_of(options, name))
            fits.saved = replace(method, parameters=(name,)).declare_branches(job)
            fits.add_row(OBSERVED, fits.best)
            fits.add_impact_rows(name, ends[name])
            job.save()

        run_all(partial(write_file, name) for name in free)

    def _approximate(self, job: Job, parameters: Sequence[str]) -> None:
        best = templfit.fit(job.model, data=job.sets[0].data)
        if lacking := [poi for poi in job.model.pois if not best.errors[poi] > 0]:
            raise FitError(f"{lacking[0]} is fixed, at a bound or not determined, so --approx gives no impacts on it")
        write_files({self._approximate_file(job.options): approximate_contents(best, parameters, job.model.pois)})

    def _document(self, packed: PackedWorkspace, options: Common, parameters: Sequence[str]) -> dict[str, object]:
        pois = options.new_pois
        document: dict[str, object] = {}
        if self.approximation:
            path = self._approximate_file(options)
            saved = approximate_shifts(path)
            if not all(poi in saved for poi in pois):
                raise InputError(f"{path}: it is of other POIs than {listing(pois)}")
            shifts = {name: saved[name] for name in parameters if name in saved}
            document["POIs"] = [{"fit": saved[poi][poi], "name": poi} for poi in pois]
        else:
            paths = {name: self._fit_of(options, name).output_path() for name in parameters}
            shifts = {name: saved_shifts(path, [name, *pois]) for name, path in paths.items() if path.exists()}
        if not self.approximation and not self.lacks_initial_fit:
            path = self._initial_fit(options).output_path()
            document["POIs"] = [{"fit": saved_shifts(path, pois, k)[poi], "name": poi} for k, poi in enumerate(pois)]
        if missing := [name for name in parameters if name not in shifts]:
            announce([f"these parameters have no result from --doFits, and are left out: {listing(missing)}"])
        model = assigned(packed, options.new_values, "--setParameters").model()
        return document | {"method": self.approximation or "default", "params": parameter_entries(model, shifts, pois)}
