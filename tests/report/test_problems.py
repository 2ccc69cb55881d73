"""What the page says of a model that disagrees with its data, and of data that are not fitted."""

import numpy as np
import pytest
from models import MU, modifier, sample, workspace
from scipy import optimize

import templfit
from templfit.report.numbers import headlines, parameter_table, remark_on_impacts, remarks_on_data
from templfit.report.problems import sources_text, troubles

SEARCH = ([70], sample("s", [20], MU), sample("b", [50]))


def survey_of(channels, **choices):
    return templfit.survey(templfit.load(workspace(channels)).model(**choices))


def test_a_pull_of_mc_statistics_and_the_poor_fit_are_flagged():
    control = ([200], sample("c", [100], modifier("stat", "staterror", [10])))
    survey = survey_of({"sr": SEARCH, "good": ([30], sample("c", [30])), "bad": control})
    # 100 - 200 / gamma + (gamma - 1) / 0.01 = 0
    pull = (np.sqrt(2) - 1) / 0.1
    found = dict(troubles(survey))
    assert f"stat[0] ({pull:+.2f})" in found["Large pulls"]
    assert "Fitted worst: bad (" in found["Poor fit"]
    assert "good" not in found["Poor fit"]
    assert parameter_table(survey).rows[-1][5] == f"{pull:+.2f}"


@pytest.mark.parametrize(("count", "is_flagged"), [(150, False), (300, True)])
def test_a_validation_region_is_judged_with_the_error_of_its_prediction(count, is_flagged):
    region = ([count], sample("c", [100], modifier("stat", "staterror", [20])))
    survey = survey_of({"sr": SEARCH, "vr": region}, mask="vr")
    assert [title for title, _ in troubles(survey)] == ["Disagreement outside the fit"] * is_flagged
    assert "not fitted, as masked or validation regions: vr." in next(remarks_on_data(survey))
    assert next(survey.results["post-fit yields"].tables()).header == ["", "sr", "vr (not fitted)"]


def test_the_headline_has_the_interval_of_the_scan():
    def rise(mean):
        return 2 * (mean - 9 - 9 * np.log(mean / 9)) - 1

    down = 9 - optimize.brentq(rise, 1, 9)
    up = optimize.brentq(rise, 9, 30) - 9
    survey = survey_of({"sr": ([9], sample("s", [4], MU), sample("b", [1]))})
    assert dict(headlines(survey))["mu"] == f"2.00  \N{MINUS SIGN}{down / 4:.2f}  +{up / 4:.2f}"


def test_with_blinded_bins_the_fit_is_background_only_and_the_error_expected():
    channels = {"sr": ([130, 7654], sample("s", [1, 20], MU), sample("b", [100, 5]))}
    survey = survey_of(channels, blind="sr:1")
    assert survey.results["post-fit yields"].row("sr")["values"] == pytest.approx([100, 5])
    error = (1 / 101 + 400 / 25) ** -0.5
    assert survey.results["expected fit"].errors["mu"] == pytest.approx(error, rel=1e-4)
    assert survey.results["impacts"].poi_error == pytest.approx(error, rel=1e-4)
    assert survey.results["scan"].best["mu"] == pytest.approx(1, abs=1e-4)
    assert next(headlines(survey))[0] == "expected mu"


def test_lifted_bounds_are_said_at_the_table_and_are_no_problem(recwarn):
    survey = survey_of({"sr": ([40], sample("s", [20], MU), sample("b", [50]))})
    assert "bounds of mu lifted, which gives mu = \N{MINUS SIGN}0.50" in remark_on_impacts(survey)
    assert not any("lifted" in text for text in (*survey.warnings, *(str(item.message) for item in recwarn)))


def test_many_sources_of_a_warning_are_not_listed():
    fits = ["fit", "post-fit yields", "impacts", "scan", "limit"]
    results = ["pre-fit yields", *fits]
    assert sources_text(fits, results) == "all fits"
    assert sources_text(fits[:-1], results) == "all fits except limit"
    assert sources_text(fits[:2], results) == "fit, post-fit yields"
