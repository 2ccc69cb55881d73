import numpy as np

from templfit.engine import lapack


def test_the_routines_agree_with_numpy():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12, 5))
    weights = np.array([1.0, 2.0, -0.01] * 4)
    whole = np.eye(5) + rows.T * weights @ rows
    matrix = np.eye(5).ravel()
    square = matrix.reshape(5, 5)

    lapack.add_outer_products(matrix, rows.ravel(), weights)
    np.testing.assert_allclose(square, np.triu(whole))
    assert lapack.factorise(matrix)
    np.testing.assert_allclose(square, np.linalg.cholesky(whole).T)
    solved = rows.copy()
    lapack.solve(matrix, solved)
    np.testing.assert_allclose(solved @ whole, rows)
    lapack.invert(matrix)
    np.testing.assert_allclose(square, np.triu(np.linalg.inv(whole)))


def test_a_matrix_that_is_not_positive_definite():
    assert not lapack.factorise(np.array([1.0, 2.0, 0.0, 1.0]))
    assert not lapack.factorise(np.array([1.0, np.nan, 0.0, 1.0]))
