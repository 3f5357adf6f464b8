import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, toeplitz
from scipy.signal import lfilter

from rigloop.models.gp.graphs import monomial_factors
from rigloop.models.gp.polynomial import Rows, fit_polynomial

MEMORY = 0.97


def rows_of(x, series=1):
    factors = monomial_factors(x.shape[1], 3)
    features = np.array([x[:, each].prod(axis=1) for each in factors]).T
    powers = np.array([np.bincount(np.array(each, int), minlength=x.shape[1]) for each in factors])
    memory = MEMORY * (np.arange(1, len(x)) % (len(x) // series) > 0)
    return Rows(features, powers, np.column_stack([np.ones(len(x)), x**4]), memory), factors


def drift(rng, *shape):
    return lfilter([np.sqrt(1 - MEMORY**2)], [1, -MEMORY], rng.normal(size=shape))


@pytest.mark.parametrize("seed", range(3))
def test_a_few_terms_are_found_among_more_candidates_than_rows(seed):
    rng = np.random.default_rng(seed)
    x, fresh = rng.normal(size=(2, 120, 8))

    def truth(x):
        return 0.8 * x[:, 0] - 0.4 * x[:, 1] * x[:, 2] + 0.1 * x[:, 0] * x[:, 3] ** 2

    fit = fit_polynomial(rows_of(x)[0], truth(x) + 0.02 * rng.normal(size=len(x)), rng)
    assert fit.terms.size < 60
    assert np.std(rows_of(fresh)[0].features[:, fit.terms] @ fit.weights - truth(fresh)) < 0.025


def test_white_noise_its_growth_and_the_drift_are_told_apart():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3))
    noise = np.sqrt(0.02**2 + 0.05**2 * x[:, 1] ** 4) * rng.normal(size=len(x)) + 0.1 * drift(rng, len(x))
    fit = fit_polynomial(rows_of(x)[0], x[:, 0] + noise, rng)
    assert_allclose(np.sqrt([fit.white[0], fit.white[2], fit.drift]), [0.02, 0.05, 0.1], rtol=0.15)
    assert np.sqrt(fit.white[[1, 3]]).max() < 0.01


def test_a_drifting_sensor_does_not_shrink_its_gain():
    rng = np.random.default_rng(0)
    true = rng.normal(size=2000)
    measured = (true + drift(rng, len(true)))[:, None]
    assert np.polyfit(measured[:, 0], true, 1)[0] < 0.6
    fit = fit_polynomial(rows_of(measured)[0], true, rng)
    assert fit.weights[1] == pytest.approx(1, abs=0.05)


def test_the_posterior_is_that_of_generalised_least_squares_where_data_abound():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 2))
    y = x[:, 0] * (1 + 0.3 * x[:, 1]) + 0.05 * (rng.normal(size=600) + drift(rng, 3, 200).ravel())
    rows, factors = rows_of(x, series=3)
    fit = fit_polynomial(rows, y, rng)
    noise = np.diag(rows.growth @ fit.white) + fit.drift * block_diag(
        *[toeplitz(MEMORY ** np.arange(200))] * 3
    )
    real = [factors.index(each) for each in [(), (0,), (0, 1)]]
    weighted = np.linalg.solve(noise, rows.features[:, real])
    covariance = np.linalg.inv(weighted.T @ rows.features[:, real])
    draws = fit.sample(rng, 4000)[:, np.searchsorted(fit.terms, real[1:])]
    assert_allclose(draws.mean(axis=0), (covariance @ (y @ weighted))[1:], atol=0.003)
    assert_allclose(draws.std(axis=0), np.sqrt(np.diag(covariance))[1:], rtol=0.4)
