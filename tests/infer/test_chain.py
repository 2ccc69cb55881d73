"""The No-U-Turn sampler, on densities whose moments are known, and what its compiled parts refuse."""

import numpy as np
import pytest
from scipy import stats

from templfit.base.errors import InputError
from templfit.engine.compiled import AllAtOnce, Coordinates, Matrices, PriorFormulas, Target, Trajectory, glide_rows
from templfit.infer.sampling.chain import Chain
from templfit.infer.sampling.diagnostics import mean_error
from templfit.likelihood.formulas import Formulas


def target_of(fall, slope, size, low=-np.inf, capacity=1):
    """The density exp(-fall), above ``low``."""

    def evaluate(x, values, gradients):
        values[:] = fall(x)
        gradients[:] = slope(x)

    evaluator = AllAtOnce(evaluate, size, capacity)
    none = Formulas(None, {})
    zeros = np.zeros(size)
    coordinates = Coordinates(zeros + 1, np.arange(size), zeros + low, zeros + np.inf, zeros, zeros, zeros)
    return Target(evaluator, PriorFormulas(none.point(evaluator.guard), none.dependencies, size), coordinates)


def gaussian(precision, **options):
    return target_of(lambda x: (x @ precision * x).sum(axis=1) / 2, lambda x: x @ precision, len(precision), **options)


def chain_on(target):
    return Chain(target, np.zeros(target.size), np.eye(target.size), np.random.default_rng(0))


def draws_of(chain, count):
    assert chain.start()
    chain.warm_up()
    return np.concatenate(list(chain.run(count)))


def assert_mean(values, wanted):
    error = mean_error(values[None])
    assert error < 0.05 * values.std()
    assert values.mean() == pytest.approx(wanted, abs=3.5 * error)


def test_a_correlated_gaussian_of_unexpected_widths():
    widths = np.array([1e-3, 1, 200])
    correlation = np.array([[1, 0.9, 0], [0.9, 1, -0.3], [0, -0.3, 1]])
    chain = chain_on(gaussian(np.linalg.inv(correlation * np.outer(widths, widths))))
    z = draws_of(chain, 4100) / widths
    assert (len(z), chain.divergences) == (4100, 0)
    for i, j in zip(*np.triu_indices(3), strict=True):
        assert_mean(z[:, i] * z[:, j], correlation[i, j])


def test_a_skewed_density():
    """That of the logarithm of a gamma variable."""
    target = target_of(lambda x: (np.exp(x) - 2 * x).sum(axis=1), lambda x: np.exp(x) - 2, 1)
    values = draws_of(chain_on(target), 10_000)[:, 0]
    for share in (0.05, 0.5, 0.95):
        assert_mean(1.0 * (values < stats.loggamma(2).ppf(share)), share)


def test_a_wall_is_counted_and_keeps_the_density():
    chain = chain_on(gaussian(np.eye(1), low=-0.5))
    values = draws_of(chain, 5000)[:, 0]
    assert values.min() >= -0.5
    assert chain.divergences > 0
    assert_mean(values, stats.truncnorm(-0.5, np.inf).mean())


def test_no_start_is_found_where_nothing_is_allowed():
    assert not chain_on(gaussian(np.eye(2), low=100)).start()


def test_an_error_in_python_ends_the_chain():
    def fall(x):
        if np.abs(x).max() > 2:
            raise InputError("too far")
        return np.square(x).sum(axis=1) / 2

    with pytest.raises(InputError, match="too far"):
        draws_of(chain_on(target_of(fall, lambda x: x, 1)), 1000)


@pytest.mark.parametrize(
    ("direction", "choice", "wanted"), [(0, 0, 512), (0, 0.999, 1023), (1, 0, -1023), (1, 0.999, -512)]
)
def test_the_longest_trajectory_fits_in_its_ring(direction, choice, wanted):
    """With no force it never turns, and the draw is among the last 512 of its 1024 points."""
    trajectory = Trajectory(gaussian(np.zeros((1, 1))), np.zeros(1), Matrices(np.ones((1, 1, 1))))
    place = np.zeros(1)
    trajectory.start_at(place)
    trajectory.advance(1.0, np.ones(1), np.tile([direction, 0.0, choice], 10), place)
    assert place[0] == wanted


def test_walkers_glide_along_the_orbits_of_their_frames():
    random = np.random.default_rng(0)
    root = np.tril(random.normal(size=(3, 3))) + 3 * np.eye(3)
    target = gaussian(np.linalg.inv(root @ root.T), capacity=2)
    roots = np.array([root, root[:, ::-1]])
    labels = np.array([0, 1, 1, 0, 1])
    u, momenta = random.normal(size=(2, 5, 3))
    quarter_turn = np.full(5, np.pi / 2 / 200)
    end = glide_rows(target, Matrices(roots), labels, u, target.heights_at(u)[1], momenta, quarter_turn, 200)[0]
    assert end == pytest.approx(np.einsum("wij,wj->wi", roots[labels], momenta), abs=1e-4)


def test_arrays_that_do_not_fit_are_refused():
    target = gaussian(np.eye(2))
    one = Matrices(np.eye(2)[None])
    trajectory = Trajectory(target, np.zeros(2), one)
    for call in (
        lambda: target.heights_at(np.zeros((4, 3))),
        lambda: one.times(np.array([1]), np.zeros((1, 2))),
        lambda: one.times(np.array([-1]), np.zeros((1, 2))),
        lambda: Matrices(np.zeros((1, 3, 2))),
        lambda: Trajectory(target, np.zeros(2), Matrices(np.eye(3)[None])),
        lambda: trajectory.start_at(np.zeros(1)),
        lambda: trajectory.advance(1.0, np.zeros(2), np.zeros(29), np.zeros(2)),
    ):
        with pytest.raises(ValueError, match=r"need|wrong size"):
            call()
