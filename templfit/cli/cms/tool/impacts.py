"""Impacts, in the three steps of Combine's tool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from templfit.base import jsontext
from templfit.base.errors import InputError, announce, listing, suggest
from templfit.base.patterns import is_regex, regex_of
from templfit.cli.cms import combine
from templfit.cli.cms.arguments import option, switch
from templfit.cli.cms.inputs import open_input
from templfit.cli.cms.job import OBSERVED, Job
from templfit.cli.cms.methods.fit_objects import before_fit
from templfit.cli.cms.methods.fitting import intervals
from templfit.cli.cms.methods.multidim import MultiDimFit
from templfit.cli.cms.methods.multidim_rows import Fits
from templfit.cli.cms.names import MC_STATS, groups_of
from templfit.cli.cms.options import Common
from templfit.cli.cms.state import assigned
from templfit.cli.cms.tool.collect import Row, limit_rows
from templfit.cli.cms.tool.placement import Tool, as_passed_on, run_all
from templfit.cli.cms.values import names
from templfit.cli.outputs import write_out
from templfit.formats.packed_workspace import PackedWorkspace
from templfit.model.parameters import ParameterSet

_ROWS_OF_IMPACT = 3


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
    name: str = option("--name", "-n", default="Test")
    mass: str | None = option("--mass", "-m")

    accepted = "--allPars"
    refused = "--approx --splitInitial"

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
        if self.does_initial_fit:
            job = Job(packed, self._initial_fit(options), floats_poi=False)
            replace(method, algorithm="singles", parameters=()).run(job)
            job.save()
            return
        parameters = self._parameters(packed, options.new_pois)
        write_out(f"Have parameters: {len(parameters)}")
        if self.does_fits:
            self._fit(Job(packed, options, floats_poi=False), replace(method, algorithm="impact"), parameters)
        if self.output:
            jsontext.write(self.output, self._document(packed, options, parameters))

    def _initial_fit(self, options: Common) -> Common:
        return replace(options, name=f"_initialFit_{self.name}")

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

    def _document(self, packed: PackedWorkspace, options: Common, parameters: Sequence[str]) -> dict[str, object]:
        pois = options.new_pois
        paths = {name: self._fit_of(options, name).output_path() for name in parameters}
        present = [name for name, path in paths.items() if path.exists()]
        if missing := sorted(set(parameters).difference(present)):
            announce([f"these parameters have no file from --doFits, and are left out: {listing(missing)}"])
        model = assigned(packed, options.new_values, "--setParameters").model()
        groups = {group: set(members) for group, members in groups_of(packed.workspace).items() if group != MC_STATS}

        entries = []
        for prefit in before_fit(model, model.observed, present):
            name = prefit.name
            rows = limit_rows(paths[name], [name, *pois])
            below, above = prefit.asymmetric_errors or (0.0, 0.0)
            entry: dict[str, object] = {
                "name": name,
                "type": _type_of(packed.workspace.declared.components[name][0]),
                "groups": sorted(group for group, members in groups.items() if name in members),
                "prefit": [prefit.value + below, prefit.value, prefit.value + above],
                "fit": _triple(rows, name, 0, str(paths[name])),
            }
            for poi in pois:
                low, best, high = entry[poi] = _triple(rows, poi, 0, str(paths[name]))
                entry[f"impact_{poi}"] = max(abs(low - best), abs(high - best))
            entries.append(dict(sorted(entry.items())))
        if self.lacks_initial_fit:
            return {"method": "default", "params": entries}

        path = self._initial_fit(options).output_path()
        rows = [row for row in limit_rows(path, pois) if not _is_wide(row)]
        fitted = [{"fit": _triple(rows, poi, k, str(path)), "name": poi} for k, poi in enumerate(pois)]
        return {"POIs": fitted, "method": "default", "params": entries}


def _is_wide(row: Row) -> bool:
    """Whether it is an end of a 95% interval."""
    return abs(row["quantileExpected"]) < 0.1


def _triple(rows: Sequence[Row], branch: str, pair: int, source: str) -> list[float]:
    """At the low end of a pair of rows, at the best fit, and at the high end."""
    if len(rows) < _ROWS_OF_IMPACT + 2 * pair:
        raise InputError(f"{source}: the tree has too few rows")
    return [rows[1 + 2 * pair][branch], rows[0][branch], rows[2 + 2 * pair][branch]]


def _type_of(parameter: ParameterSet) -> str:
    if parameter.constraint == "gaussian":
        return "AsymmetricGaussian" if parameter.sigmas_low else "Gaussian"
    return {"poisson": "Poisson", "none": "Unconstrained"}.get(parameter.constraint, "Unrecognised")
