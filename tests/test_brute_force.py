"""The quick part of validation.brute_force, and checks of its reference against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.optimize import brentq
from scipy.stats import chi2, norm, poisson

from validation.brute_force import cache, compare, draw
from validation.brute_force.__main__ import main
from validation.brute_force.likelihood import Parameter
from validation.brute_force.reference import solve
from validation.brute_force.templates import Factor, Sample, Templates


@pytest.mark.parametrize("seed", range(10))
def test_templfit_agrees_with_brute_force(seed):
    comparison = compare(seed)
    assert not comparison.disagreements, str(comparison)


def test_the_reference_solves_a_count_with_two_exact_fits():
    """100 events, where 100 - 80 c + 20 c² are expected: both c = 0 and c = 4 fit exactly."""
    effect = Factor("c^2 - 4 * c", lambda values: values["c"] ** 2 - 4 * values["c"])
    samples = [Sample("standard", np.array([100.0])), Sample("effect", np.array([20.0]), [effect])]
    likelihood = Templates([Parameter("c", 1.0, -10.0, 10.0, stated=True)], samples)
    likelihood.observe(np.array([100.0]))
    reference = solve(likelihood, 0.95)

    def crossings(level):
        def excess(c):
            return 2 * (poisson.logpmf(100, 100) - poisson.logpmf(100, 100 - 80 * c + 20 * c**2)) - level

        return [brentq(excess, *bracket) for bracket in [(-10, 0), (0, 2), (2, 4), (4, 10)]]

    assert reference.twice_nll == pytest.approx(-2 * poisson.logpmf(100, 100), abs=1e-6)
    assert np.ravel(reference.pieces[1]) == pytest.approx(crossings(chi2.ppf(0.95, 1)), abs=2e-4)
    # The data are the Asimov data, so CLs = 2 Φ(-√q).
    ends = crossings(norm.isf(0.025) ** 2)[1:]
    assert np.ravel(reference.excluded[1]) == pytest.approx([*ends, 10], abs=2e-4)
    expected = [crossings((sigmas + norm.isf(0.05 * norm.cdf(sigmas))) ** 2)[-1] for sigmas in range(-2, 3)]
    assert [exact for _, exact, _ in reference.limits] == pytest.approx([ends[-1], *expected], abs=2e-4)


def test_the_command_reports_a_cached_reference_that_differs(tmp_path):
    case = draw(5)
    reference = solve(case.likelihood, case.cl)
    moved = [[(low + 0.02 * (high - low), high) for low, high in pieces] for pieces in reference.pieces]
    path = tmp_path / "references.json"
    cache.append(path, case, replace(reference, pieces=moved))
    result = CliRunner().invoke(main, ["--models", "1", "--first", "5", "--cache", str(path)])
    assert result.exit_code == 1
    assert "seed 5 (quadratic" in result.output
    assert "interval, pieces" in result.output
