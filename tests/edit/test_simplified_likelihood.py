"""Simplified likelihoods from arrays, against their definition in SciPy."""

import hist
import numpy as np
import pytest
from scipy import optimize, stats

import templfit
from templfit import InputError, InputWarning, simplified_likelihood

OBSERVED = np.array([112, 41, 0, 2])
MEAN = np.array([100, 36, 0.6, 3.5])
ERRORS = np.array([9, 5, 1.1, 1.5])
SIGNAL = np.array([4, 6, 1.5, 2])
CORRELATION = np.array([[1, 0.5, -0.2, 0.1], [0.5, 1, 0.1, 0.2], [-0.2, 0.1, 1, 0.6], [0.1, 0.2, 0.6, 1]])
COVARIANCE = CORRELATION * np.outer(ERRORS, ERRORS)
THIRD = np.array([0.3, -0.4, 0.5, 1.2]) * ERRORS**3


def expansion(mean, covariance, third):
    """a, b, c and the Gaussians' correlation, by solving the equations of the moments numerically."""
    variances = covariance.diagonal()
    c = np.array(
        [
            optimize.brentq(
                lambda c, v, m: 6 * (v - 2 * c**2) * c + 8 * c**3 - m, -((v / 2) ** 0.5), (v / 2) ** 0.5, (v, m)
            )
            for v, m in zip(variances, third, strict=True)
        ]
    )
    b = np.sqrt(variances - 2 * c**2)
    rho = optimize.newton(lambda r: np.outer(b, b) * r + 2 * np.outer(c, c) * r**2 - covariance, 0 * covariance + 0.1)
    return mean - c, b, c, rho


def brute_force_cls(third, constraints_move):
    a, b, c, rho = expansion(MEAN, COVARIANCE, third)
    precision = np.linalg.inv(rho)

    def background(x):
        return a + b * x[1:] + c * x[1:] ** 2

    def lowest(counts, centres, low, high):
        def twice_nll(x):
            rates = np.maximum(x[0] * SIGNAL + background(x), 1e-300)
            return 2 * (rates - counts * np.log(rates / np.maximum(counts, 1)) - counts).sum() + (
                x[1:] - centres
            ) @ precision @ (x[1:] - centres)

        return optimize.minimize(
            twice_nll,
            [low, 0, 0, 0.5, 0],
            method="SLSQP",
            bounds=[(low, high)] + [(None, None)] * 4,
            constraints={"type": "ineq", "fun": background},
            tol=1e-13,
        )

    def root_q(counts, centres):
        return np.sqrt(lowest(counts, centres, 1, 1).fun - lowest(counts, centres, 0, 1).fun)

    null = lowest(OBSERVED, 0, 0, 0).x
    assert background(null)[2] == pytest.approx(0, abs=1e-8)  # The case has a background at its bound.
    observed = root_q(OBSERVED, 0)
    asimov = root_q(np.maximum(background(null), 0), null[1:] if constraints_move else 0)
    if observed > asimov:
        observed = (observed**2 + asimov**2) / (2 * asimov)
    return stats.norm.sf(observed) / stats.norm.cdf(asimov - observed), 2 * stats.norm.sf(asimov)


@pytest.mark.parametrize("third", [0 * THIRD, THIRD], ids=["gaussian", "skewed"])
@pytest.mark.parametrize("constraints_move", [True, False], ids=["default", "as in spey"])
def test_cls_equals_brute_force(third, constraints_move):
    model = simplified_likelihood(OBSERVED, MEAN, covariance=COVARIANCE, third_moments=third, signal=SIGNAL).model()
    options = {} if constraints_move else {"prefit": True, "start": templfit.fit(model, fixed={"mu": 0})}
    result = templfit.hypotest(model, **options)
    assert (result.cls, result.cls_expected[2]) == pytest.approx(brute_force_cls(third, constraints_move), rel=1e-4)


def test_the_background_has_the_stated_moments():
    """By a quadrature that is exact for polynomials."""
    mean = np.array([400.0, 300.0])
    covariance = np.array([[25.0, -8.0], [-8.0, 16.0]])
    third = np.array([200.0, -50.0])
    workspace = simplified_likelihood(mean, mean, covariance=covariance, third_moments=third)
    [joint] = workspace.to_dict()["measurements"][0]["config"]["correlations"]
    nodes, weights = np.polynomial.hermite_e.hermegauss(4)
    points = np.array([[x, y] for x in nodes for y in nodes]) @ np.linalg.cholesky(joint["correlation"]).T
    weights = np.outer(weights, weights).ravel() / (2 * np.pi)
    model = workspace.model()
    shifts = [model.yields(dict(zip(joint["parameters"], x, strict=True)))["simplified"] - mean for x in points]
    assert weights @ shifts == pytest.approx([0, 0], abs=1e-9)
    assert (weights * np.transpose(shifts)) @ shifts == pytest.approx(covariance)
    assert weights @ np.power(shifts, 3) == pytest.approx(third)


def limit_of(*arguments, **options):
    return templfit.upper_limit(simplified_likelihood(*arguments, **options).model()).observed


@pytest.mark.parametrize(
    "matrix",
    [
        {"correlation": CORRELATION, "errors": ERRORS},
        {"correlation": 100 * CORRELATION, "errors": ERRORS},
        {"covariance": np.triu(COVARIANCE)},
        {"covariance": tuple(map(tuple, COVARIANCE))},
        {"covariance": hist.Hist.new.Reg(4, 0, 4).Reg(4, 0, 4).Double(data=COVARIANCE)},
        {"covariance": COVARIANCE + 0.001 * (np.triu(COVARIANCE, 1) - np.tril(COVARIANCE, -1))},
    ],
)
def test_a_matrix_may_have_other_forms(matrix):
    wanted = limit_of(OBSERVED, MEAN, covariance=COVARIANCE, signal=SIGNAL)
    assert limit_of(OBSERVED, MEAN, **matrix, signal=SIGNAL) == pytest.approx(wanted, rel=1e-6)


def test_a_singular_matrix_is_one_shared_uncertainty():
    mean = np.array([1000.0, 400, 90, 12])
    counts = [1040, 390, 101, 9]
    builder = templfit.Builder()
    builder.add_channel("sr", counts)
    builder.add_sample("sr", "signal", SIGNAL, normfactors=["mu"])
    builder.add_sample("sr", "background", mean)
    document = builder.workspace().to_dict()
    templates = {"hi_data": list(1.1 * mean), "lo_data": list(0.9 * mean)}
    document["channels"][0]["samples"][1]["modifiers"] = [{"name": "all", "type": "histosys", "data": templates}]
    wanted = templfit.upper_limit(templfit.load(document).model()).observed
    with pytest.warns(InputWarning, match="raising it to 1e-08"):
        found = limit_of(counts, mean, covariance=0.01 * np.outer(mean, mean), signal=SIGNAL)
    # That adds at most 1e-8 * 100^2 to the variance of 1000 counts.
    assert found == pytest.approx(wanted, rel=1e-4)


def test_a_rounded_matrix_is_made_positive_and_keeps_its_variances():
    directions = np.random.default_rng(1).normal(size=(30, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    rounded = np.round(directions @ directions.T, 2)
    mean = np.full(30, 100.0)
    with pytest.warns(InputWarning, match="eigenvalue -0.0.* changes the correlations by up to 0.0"):
        workspace = simplified_likelihood(mean, mean, correlation=rounded, errors=mean / 10)
    [joint] = workspace.to_dict()["measurements"][0]["config"]["correlations"]
    assert joint["correlation"] == pytest.approx(rounded, abs=0.02)
    assert templfit.yields(workspace.model(), postfit=False).row("simplified")["errors"] == pytest.approx(mean / 10)


def test_a_background_of_zero_can_rise_and_one_without_variance_stays():
    workspace = simplified_likelihood([3, 0, 5, 0], [0, 0, 4, 0], covariance=np.diag([4, 4, 0, 0]))
    best = templfit.fit(workspace.model())
    assert [name.rpartition("_")[2] for name in best.values] == ["bin0", "bin1"]
    # The first is the root of 1 - 3 / b + b / 4.
    assert workspace.model().yields(best.values)["simplified"] == pytest.approx([2, 0, 4, 0], abs=1e-4)


def test_a_background_never_cancels_the_signal():
    """With no events, and the background at 0 in both fits, q is twice the signal."""
    model = simplified_likelihood([0], [0.5], covariance=[[4]], signal=[3]).model()
    assert templfit.hypotest(model).q == pytest.approx(6)


def test_two_without_names_stay_independent():
    parts = [simplified_likelihood([n], [n], covariance=[[(0.2 * n) ** 2]], signal=[20]) for n in (50, 60)]
    renamed = [templfit.rename(part, channels={"simplified": name}) for part, name in zip(parts, "ab", strict=True)]
    separate = sum(templfit.hypotest(part.model()).q for part in parts)
    assert templfit.hypotest(templfit.combine(renamed).model()).q == pytest.approx(separate, rel=1e-5)


def test_counts_that_are_not_whole_get_a_warning():
    with pytest.warns(InputWarning, match="not whole numbers"):
        simplified_likelihood([50.3], [47], covariance=[[36]])


def test_two_can_be_saved_and_combined(tmp_path):
    options = {"covariance": COVARIANCE, "third_moments": THIRD, "signal": SIGNAL}
    parts = [simplified_likelihood(OBSERVED, MEAN, **options, name=name) for name in ("EXO-20 a", "b")]
    templfit.combine(parts).save(tmp_path / "both.json")
    both = templfit.load(tmp_path / "both.json").model()
    assert list(both.channels) == ["EXO-20 a", "b"]
    assert templfit.hypotest(both).q == pytest.approx(2 * templfit.hypotest(parts[0].model()).q, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"covariance": None}, "either a covariance or a correlation"),
        ({"correlation": np.eye(2)}, "either a covariance or a correlation"),
        ({"errors": [1, 1]}, "errors go with a correlation"),
        ({"covariance": None, "correlation": np.eye(2)}, "needs the errors"),
        ({"covariance": None, "correlation": 4 * np.eye(2), "errors": [1, 1]}, "4 in bin 0, not 1; is this a cov"),
        ({"covariance": [4, 4]}, "the covariance: 2 by 2 entries are needed, not 2"),
        ({"covariance": [[4, np.nan], [0, 4]]}, "the covariance: .* not finite"),
        ({"covariance": [[4, 0], [0, -1]]}, "bin 1 has the negative variance -1"),
        ({"covariance": [[4, 1], [1, 0]]}, "bins 0 and 1 have the covariance 1, above the product"),
        ({"covariance": [[4, 1], [2, 4]]}, "not symmetric: bins 0 and 1 have the correlations 0.25 and 0.5"),
        ({"third_moments": [0, -23]}, r"sqrt\(8 variance\^3\), but is not in bin 1 \(-23, variance 4\)"),
        ({"covariance": [[4, 3.9], [3.9, 4]], "third_moments": [16, -16]}, "bins 0 and 1 cannot have the correlation"),
        ({"signal": [1, 2, 3]}, "the signal: 2 bins are needed, not 3"),
        ({"signal": hist.Hist.new.Reg(2, 0, 2).Double().fill([1, 5])}, "the signal: .* outside its axis"),
        ({"signal": "Signal"}, "'Signal' would name a column"),
        ({"background": [5, -1]}, "the background: bin 1 has the negative value -1"),
        ({"background": np.ones(2001)}, "1 to 2000 bins, not 2001"),
    ],
)
def test_bad_input_is_refused_by_name(options, words):
    with pytest.raises(InputError, match=words):
        simplified_likelihood(**{"observed": [5, 6], "background": [5, 6], "covariance": 4 * np.eye(2), **options})


def test_a_matrix_that_is_far_from_positive_is_refused():
    matrix = [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]
    with pytest.raises(InputError, match=r"eigenvalue -0\.8, which rounding cannot explain"):
        simplified_likelihood([5, 5, 5], [5, 5, 5], covariance=matrix)
