"""What the page puts first, and what it shows of a large model."""

import numpy as np
import pytest
from models import MU, modifier, sample, workspace
from scipy import optimize, stats

import templfit
from templfit.report.numbers import headlines
from templfit.report.selection import select_yields


def survey_of(channels, **options):
    return templfit.survey(templfit.load(workspace(channels)).model(), **options)


@pytest.mark.filterwarnings("ignore::templfit.TemplfitWarning")
def test_results_and_problems_come_first_and_a_warning_names_its_fits():
    survey = survey_of({"sr": ([90, 0], sample("s", [10, 0], MU), sample("b", [50, 0]))}, bounds={"mu": (0, 2)})
    assert survey.warning_sources["at a bound: mu"][:2] == ["fit", "post-fit yields"]
    page = templfit.report.html(survey, workers=1)
    parts = ["2, at its bound", "Warning (", "empty bin</a> (1)", 'id="yields"', 'id="structure"']
    assert sorted(parts, key=page.index) == parts


def test_a_model_of_many_parameters_has_a_limit():
    control = sample("c", [100] * 500, modifier("stat", "shapesys", [10] * 500))
    survey = survey_of({"sr": ([50], sample("s", [10], MU), sample("b", [50])), "cr": ([100] * 500, control)})

    def beyond_limit(signal):
        """With data equal to the background, CLs is twice the tail beyond the root of q."""
        return 2 * (signal - 50 * np.log1p(signal / 50)) - stats.norm.isf(0.025) ** 2

    limit = optimize.brentq(beyond_limit, 1, 100) / 10
    assert dict(headlines(survey))["limit at 95% CL"] == f"{limit:#.3g} ({limit:#.3g} expected)"
    assert "significance" in survey.results


def test_of_many_channels_those_that_fit_worst_are_drawn():
    channels = {f"c{k}": ([100 + k, 100 - k], sample("s", [1, 1], MU), sample("b", [99, 99])) for k in range(15)}
    selection = select_yields(survey_of(channels))
    assert selection.channels == [f"c{k}" for k in range(14, 2, -1)]
    assert "Of 15 channels" in selection.remark


def test_a_large_model_keeps_the_kinds_of_its_warnings():
    control = sample("c", [0.5] * 500, modifier("stat", "shapesys", [0.1] * 500))
    with pytest.warns(templfit.AsymptoticsWarning) as caught:
        survey = survey_of({"sr": ([50], sample("s", [10], MU), sample("b", [50])), "cr": ([1, 0] * 250, control)})
    assert {str(item.message) for item in caught} == set(survey.warnings)
    assert next(iter(survey.results)) == "fit"
