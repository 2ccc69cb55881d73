"""The headlines and tables of the page."""

from collections.abc import Iterator
from math import isnan, nan

from templfit.base.tables import Table, rounded, rounded_part, rounded_pull, shown_names, with_error
from templfit.infer.fit import FitResult
from templfit.infer.settings import figure_settings, parameter_label
from templfit.infer.survey import Survey

_ABSENT = "-"
_MOST_POIS = 6
_MEDIAN = 2  # its position in the standard band
_NOISE = 1e-15  # A smaller number is shown as 0.
_PARAMETER_COLUMNS = ["name", "type", "constraint", "value", "error", "pull", "impact up", "impact down", ""]


def _leaves_out_bins(fit: FitResult) -> bool:
    settings = fit.settings
    return bool(settings.get("mask") or (settings.get("blind") and settings["data"] == "observed"))


def headlines(survey: Survey) -> Iterator[tuple[str, str]]:
    """Each has a name and a text."""
    results = survey.results
    caveat = ""
    if fit := results.get("fit"):
        if _leaves_out_bins(fit):
            caveat = ", without blinded or masked bins"
        for name in fit.pois[:_MOST_POIS]:
            if isnan(fit.values[name]):
                yield name, "blinded"
            elif name in fit.at_bound:
                yield name + caveat, f"{_without_noise(fit.values[name]):.4g}, at its bound"
            else:
                yield name + caveat, with_error(fit.values[name], fit.errors[name])
    if limit := results.get("limit"):
        if limit.expected_only:
            yield "expected limit at 95% CL", f"{limit.expected[_MEDIAN]:.3g}"
        else:
            yield "limit at 95% CL" + caveat, f"{limit.observed:.3g} ({limit.expected[_MEDIAN]:.3g} expected)"
    if significance := results.get("significance"):
        if significance.expected_only:
            yield "expected significance", f"{significance.z_expected:.2f} sigma"
        else:
            yield "significance" + caveat, f"{significance.z:.2f} sigma"
    goodness = results.get("goodness of fit")
    if goodness and goodness.ndof > 0:
        yield "goodness of fit" + caveat, f"p = {goodness.p_value:.2g}"


def _without_noise(number: float) -> float:
    return 0.0 if abs(number) < _NOISE else number


def _impact_texts(survey: Survey) -> dict[str, list[str]]:
    ranking = survey.results.get("impacts")
    if ranking is None:
        return {}
    return {
        item.name: [rounded_part(shift, ranking.poi_error, "+") for shift in (item.up, item.down)]
        for item in ranking.impacts
    }


def _value_error_and_pull(fit: FitResult | None, label: str) -> list[str]:
    if fit is None:
        return [_ABSENT] * 3
    centre, width = fit.prefit.get(label, (nan, nan))
    value = fit.values[label]
    error = fit.errors[label]
    pull = (value - centre) / width
    shown_value = value if error > 0 else _without_noise(value)
    return [rounded(shown_value, error), rounded(error, error), rounded_pull(pull, "+")]


def parameter_table(survey: Survey) -> Table:
    """The POIs come first, and per-bin parameters last."""
    workspace = survey.workspace
    fit = survey.results.get("fit")
    remarks = fit.remarks() if fit else {}
    impacts = _impact_texts(survey)
    labels = shown_names(figure_settings(workspace).get("parameter_labels", {}))
    rows = []
    for item in sorted(
        workspace.declared.sets.values(), key=lambda item: (item.name not in workspace.pois, item.per_bin)
    ):
        for label in item.labels:
            numbers = [*_value_error_and_pull(fit, label), *impacts.get(label, [_ABSENT] * 2)]
            text = parameter_label(labels, label)
            name = label if text in ("", label) else f"{text} ({label})"
            rows.append([name, ", ".join(item.types), item.constraint, *numbers, remarks.get(label, "")])
    return Table("Parameters", _PARAMETER_COLUMNS, rows)


def yield_tables(survey: Survey) -> dict[str, list[Table]]:
    stages = {
        "post-fit yields": survey.results.get("post-fit yields"),
        "pre-fit yields": survey.results.get("pre-fit yields"),
    }
    return {stage: list(yields.tables()) for stage, yields in stages.items() if yields is not None}
