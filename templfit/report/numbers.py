"""The headlines and tables of the page."""

from collections.abc import Iterator
from math import isnan, nan

import numpy as np

from templfit.base.errors import listing
from templfit.base.tables import Table, rounded, rounded_part, rounded_pull, shown_names, significant, with_error
from templfit.infer.fit import FitResult
from templfit.infer.scan import ScanResult
from templfit.infer.settings import figure_settings, parameter_label
from templfit.infer.survey import Survey
from templfit.likelihood.selection import selection_text
from templfit.plot.scans import scanned_pieces
from templfit.plot.texts import interval_text, piece_texts, value_text

_ABSENT = "-"
_MOST_POIS = 6
_NOISE = 1e-15  # A smaller number is shown as 0.
_PARAMETER_COLUMNS = ["name", "type", "constraint", "value", "error", "pull"]


def _leaves_out_bins(fit: FitResult) -> bool:
    settings = fit.settings
    return bool(settings.get("mask") or (settings.get("blind") and settings["data"] == "observed"))


def headlines(survey: Survey) -> Iterator[tuple[str, str]]:
    """Each has a name and a text."""
    results = survey.results
    fit = results.get("fit")
    caveat = ", without blinded or masked bins" if fit and _leaves_out_bins(fit) else ""
    if expected := results.get("expected fit"):
        yield from _poi_headlines(expected, results.get("scan"), "expected {}")
    elif fit and not survey.held_pois:
        yield from _poi_headlines(fit, results.get("scan"), "{}" + caveat)
    if limit := results.get("limit"):
        lowest, low, median, high, highest = map(significant, limit.expected)
        if limit.expected_only:
            yield "expected limit at 95% CL", median
        else:
            yield "limit at 95% CL" + caveat, f"{significant(limit.observed)} ({median} expected)"
        yield "expected limit within 1 sigma (2 sigma)", f"{low} to {high} ({lowest} to {highest})"
    if significance := results.get("significance"):
        if significance.expected_only:
            yield "expected significance", f"{significance.z_expected:.2f} sigma"
        else:
            yield "significance" + caveat, f"{significance.z:.2f} sigma"
    goodness = results.get("goodness of fit")
    if goodness and goodness.ndof > 0:
        yield "goodness of fit" + caveat, f"p = {significant(goodness.p_value, 2)}"


def _poi_headlines(fit: FitResult, scan: ScanResult | None, title: str) -> Iterator[tuple[str, str]]:
    """``title`` has {} in place of a name."""
    for name in fit.pois[:_MOST_POIS]:
        value = fit.values[name]
        if isnan(value):
            yield title.format(name), "blinded"
            continue
        pieces = []
        if scan and scan.names == (name,):
            pieces = scanned_pieces(np.array(scan.axes[0]), scan.twice_delta_nll, level=1.0)
        if name in fit.at_bound:
            yield title.format(name), f"{_without_noise(value):.4g}, at its bound"
        elif len(pieces) == 1 and np.isfinite(pieces).all():
            yield title.format(name), interval_text(value, pieces)
            continue
        else:
            yield title.format(name), with_error(value, fit.errors[name])
        if np.isfinite(pieces).any():
            yield title.format(f"68% CL interval of {name}"), ", ".join(piece_texts(pieces))


def remarks_on_data(survey: Survey) -> Iterator[str]:
    """What is not fitted, and what follows from that."""
    results = survey.results
    if yields := results.get("pre-fit yields"):
        unfitted = {item["name"]: item["masked"] & ~np.isnan(item["data"]) for item in yields.channels}
        if names := [selection_text(name, bins) for name, bins in unfitted.items() if bins.any()]:
            yield f"Predicted but not fitted, as masked or validation regions: {listing(names)}."
    if survey.held_pois:
        held = listing([f"{name} = {value:g}" for name, value in survey.held_pois.items()])
        yield f"As data are blinded, the post-fit yields, pulls and goodness of fit are background-only ({held})."
    if "expected fit" in results:
        yield "The error, impacts and scan are those expected with a signal: their Asimov data leave nothing out."


def remark_on_impacts(survey: Survey) -> str:
    """Which fit they are from, unless it is that of the other columns of the table."""
    ranking = survey.results.get("impacts")
    if ranking is None or not (ranking.bounds_lifted or ranking.expected_only):
        return ""
    source = "a fit to Asimov data" if ranking.expected_only else "another fit"
    if ranking.bounds_lifted:
        source += f" with the bounds of {ranking.poi} lifted"
    own = "background-only fit" if survey.held_pois else "fit within the bounds"
    value = value_text(ranking.poi_value, ranking.poi_error)
    return (
        f"Values, errors and pulls are those of the {own}. "
        f"The impacts are from {source}, which gives {ranking.poi} = {value}."
    )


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


def _value_error_and_pull(fit: FitResult | None, label: str, pull: float) -> list[str]:
    if fit is None:
        return [_ABSENT] * 3
    value = fit.values[label]
    error = fit.errors[label]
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
            fitted = _value_error_and_pull(fit, label, survey.pulls.get(label, nan))
            numbers = [*fitted, *impacts.get(label, [_ABSENT] * 2)]
            text = parameter_label(labels, label)
            name = label if text in ("", label) else f"{text} ({label})"
            rows.append([name, ", ".join(item.types), item.constraint, *numbers, remarks.get(label, "")])
    impact = "expected post-fit impact" if "expected fit" in survey.results else "post-fit impact"
    return Table("Parameters", [*_PARAMETER_COLUMNS, f"{impact} up", f"{impact} down", ""], rows)


def yield_tables(survey: Survey) -> dict[str, list[Table]]:
    after_fit = "background-only post-fit yields" if survey.held_pois else "post-fit yields"
    stages = {
        after_fit: survey.results.get("post-fit yields"),
        "pre-fit yields": survey.results.get("pre-fit yields"),
    }
    return {stage: list(yields.tables()) for stage, yields in stages.items() if yields is not None}
