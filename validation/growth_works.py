"""Every verb, in a form that suits any model of the corpus's axes.py. Counts of toys, points and draws are fixed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import templfit
from validation.stopwatch import Outcome
from validation.work import Subject, Work

_TOYS = 10
_BELT_TOYS = 40  # A belt at one sigma needs at least 32.
_POINTS = 5
_DRAWS = 200
_TESTED_VALUES = (0.5, 1.0, 2.0)
_FILES = {"templfit": "model.json", "hs3": "model.hs3.json", "xml": "model.xml", "datacard": "card.txt"}


def _on_model(verb: Callable[[templfit.Model], Outcome]) -> Work[templfit.Model, Outcome]:
    return Work(Subject.new_model, verb)


def _on_first_poi(verb: Callable[..., Outcome]) -> Work[templfit.Model, Outcome]:
    """For a verb that takes one POI; some of the models have many."""
    return _on_model(lambda model: verb(model, poi=model.pois[0]))


def _with_toys(verb: Callable[..., Outcome], toys: int = _TOYS) -> Work[templfit.Model, Outcome]:
    return _on_first_poi(partial(verb, toys=toys, workers=1))


def _on_workspace(verb: Callable[[templfit.Workspace], Outcome]) -> Work[templfit.Workspace, Outcome]:
    return Work(Subject.load, verb)


def _other_parameter(model: templfit.Model) -> str:
    return next(name for name in model.parameters.labels if name != model.pois[0])


def _scan(model: templfit.Model) -> templfit.ScanResult:
    return templfit.scan(model, model.pois[0], points=_POINTS, workers=1)


def _scan_in_two(model: templfit.Model) -> templfit.ScanResult:
    return templfit.scan(model, [model.pois[0], _other_parameter(model)], points=_POINTS, workers=1)


def _global_significance(model: templfit.Model) -> templfit.GlobalSignificanceResult:
    over = _other_parameter(model)
    return templfit.global_significance(model, over, _TESTED_VALUES, toys=_TOYS, poi=model.pois[0], workers=1)


def _fitted(subject: Subject) -> templfit.FitResult:
    return templfit.fit(subject.new_model())


def _propagate(fit: templfit.FitResult) -> templfit.DerivedResult:
    return templfit.propagate(fit, {"square": f"{fit.pois[0]} ** 2"})


def _fit_and_path(subject: Subject) -> tuple[templfit.FitResult, Path]:
    return _fitted(subject), subject.scratch / "fit.json"


def _save_and_load(prepared: tuple[templfit.FitResult, Path]) -> templfit.Result:
    fit, path = prepared
    fit.save(path)
    return templfit.load_result(path)


def _shards(subject: Subject) -> list[templfit.Result]:
    model = subject.new_model()
    return [templfit.gof(model, toys=100, shard=(k, 2), workers=1) for k in (1, 2)]  # A shard has at least 50 toys.


def _with_patchset(subject: Subject) -> tuple[templfit.Workspace, templfit.PatchSet]:
    workspace = subject.load()
    patch = [{"op": "replace", "path": "/channels/0/samples/0/name", "value": "patched"}]
    points = {f"point{k}": ([k], patch) for k in range(_POINTS)}
    return workspace, templfit.PatchSet.create(workspace, points, labels=["number"])


def _scan_patchset(prepared: tuple[templfit.Workspace, templfit.PatchSet]) -> templfit.PatchsetResult:
    workspace, patchset = prepared
    return templfit.scan_patchset(workspace, patchset, poi=workspace.pois[0], workers=1)


def _combine_with_itself(workspace: templfit.Workspace) -> templfit.Workspace:
    return templfit.combine([workspace, {"file": workspace, "channel_prefix": "second_"}])


def _rename_poi(workspace: templfit.Workspace) -> templfit.Workspace:
    return templfit.rename(workspace, modifiers={workspace.pois[0]: "renamed"})


def _with_scaled(subject: Subject) -> tuple[templfit.Workspace, templfit.Workspace]:
    return subject.load(), templfit.scale(subject.workspace, 2)


def _writing(to: str) -> Work[tuple[templfit.Workspace, Path], Path]:
    def write(prepared: tuple[templfit.Workspace, Path]) -> Path:
        workspace, path = prepared
        templfit.convert(workspace, path, to=to, lossy=True)
        return path

    return Work(lambda subject: (subject.load(), subject.scratch / _FILES[to]), write)


def _reading(written_as: str) -> Work[Path, templfit.Workspace]:
    writing = _writing(written_as)
    return Work(lambda subject: writing.run(writing.prepare(subject)), templfit.load)


def _report(survey: templfit.Survey) -> str:
    return templfit.report.html(survey, workers=1)


WORKS = {
    "load": Work(lambda subject: subject.source, templfit.load),
    "compile": _on_workspace(templfit.Workspace.model),
    "fit": _on_model(templfit.fit),
    "hypotest": _on_first_poi(templfit.hypotest),
    "upper_limit": _on_first_poi(templfit.upper_limit),
    "significance": _on_first_poi(templfit.significance),
    "statistic": _on_first_poi(templfit.statistic),
    "interval": _on_model(templfit.interval),
    "scan": _on_model(_scan),
    "2-D scan": _on_model(_scan_in_two),
    "impacts": _on_first_poi(partial(templfit.impacts, workers=1)),
    "covariance impacts": _on_first_poi(partial(templfit.impacts, method="covariance", workers=1)),
    "global impacts": _on_first_poi(partial(templfit.impacts, method="global", workers=1)),
    "yields": _on_model(templfit.yields),
    "gof": _on_model(templfit.gof),
    "compatibility": _on_first_poi(templfit.compatibility),
    "simplify": _on_first_poi(templfit.simplify),
    "asimov": _on_model(templfit.asimov),
    "generate": _on_model(partial(templfit.generate, toys=_TOYS)),
    "hypotest with toys": _with_toys(templfit.hypotest),
    "upper_limit with toys": _with_toys(partial(templfit.upper_limit, values=_TESTED_VALUES)),
    "significance with toys": _with_toys(templfit.significance),
    "gof with toys": _with_toys(templfit.gof),
    "feldman_cousins": _with_toys(partial(templfit.feldman_cousins, values=_TESTED_VALUES), _BELT_TOYS),
    "study": _with_toys(templfit.study),
    "global_significance": _on_model(_global_significance),
    "merge": Work(_shards, templfit.merge),
    "posterior": _on_model(partial(templfit.posterior, draws=_DRAWS, chains=2)),
    "scan_patchset": Work(_with_patchset, _scan_patchset),
    "propagate": Work(_fitted, _propagate),
    "save and load_result": Work(_fit_and_path, _save_and_load),
    "survey": _on_model(templfit.survey),
    "report": Work(lambda subject: templfit.survey(subject.new_model()), _report),
    "check": _on_workspace(templfit.check),
    "inspect": _on_workspace(templfit.inspect),
    "digest": _on_workspace(templfit.Workspace.digest),
    "prune": _on_workspace(partial(templfit.prune, below=0.02)),
    "rename": _on_workspace(_rename_poi),
    "scale": _on_workspace(partial(templfit.scale, factor=2)),
    "sort": _on_workspace(templfit.sort),
    "combine": _on_workspace(_combine_with_itself),
    "diff": Work(_with_scaled, lambda pair: templfit.diff(*pair)),
    **{f"write {name}": _writing(name) for name in _FILES},
    **{f"read {name}": _reading(name) for name in ("hs3", "xml", "datacard")},
}
