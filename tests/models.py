"""Small models whose answers are known."""

import numpy as np
import pytest
from scipy import optimize, stats

import templfit
from templfit.likelihood.binned import layout, tiles
from validation.random_models import modifier, sample, workspace

MU = modifier("mu", "normfactor")


def model_of(document):
    return templfit.load(document).model()


def counting(count, signal, background, *modifiers, settings=()):
    """One bin; the modifiers act on the background."""
    return workspace(
        {"sr": ([count], sample("signal", [signal], MU), sample("background", [background], *modifiers))}, settings
    )


def two_bins():
    background = sample("background", [50, 52], modifier("stat", "shapesys", [3, 7]))
    return workspace({"sr": ([51, 48], sample("signal", [12, 11], MU), background)})


def deviance(mean, count):
    return 2 * (mean - count + (count * np.log(count / mean) if count else 0))


def counting_cls(mu, count, signal, background):
    """The asymptotic CLs of one bin without systematics, from q-tilde in closed form."""
    best = max(count - background, 0) / signal
    q = (deviance(mu * signal + background, count) - deviance(best * signal + background, count)) * (best <= mu)
    q_asimov = deviance(mu * signal + background, background)
    root = np.sqrt(q) if q <= q_asimov else (q + q_asimov) / (2 * np.sqrt(q_asimov))
    return np.exp(stats.norm.logsf(root) - stats.norm.logsf(root - np.sqrt(q_asimov)))


def counting_limit(count, signal, background, cl=0.95):
    top = (count + 20 * np.sqrt(count + background + 1)) / signal
    return optimize.brentq(
        lambda mu: counting_cls(mu, count, signal, background) - 1 + cl, top * 1e-5, top, xtol=top * 1e-13
    )


def compiled(document, apart):
    """With ``apart``, each channel is a block of its own and its bins form tiles, as in a large model."""
    with pytest.MonkeyPatch.context() as patch:
        if apart:
            patch.setattr(layout, "_cost", lambda regions, _: 1.0 if len(regions) == 1 else 1e12)
            patch.setattr(tiles, "_FEWEST_BINS", 2)
        return model_of(document)


def random_points(model, seed, count=1):
    parameters, widths = model.parameters, model.constraints.widths
    spread = np.where(parameters.inits == 0, 1.0, np.minimum(widths, 0.1 * np.minimum(parameters.inits, 30)))
    spread[
        parameters.positions("prop_bin*")
        if "autoMCStats" in parameters.groups and any(parameters.groups.values())
        else []
    ] *= 0.2
    x = parameters.inits + spread * np.random.default_rng(seed).normal(size=(count, parameters.size))
    return np.clip(x, parameters.low + 1e-3, parameters.high - 1e-3)


def matrix_of(curvature, shift):
    """It is only available through solves, so it is shifted until it is positive."""
    size = curvature.diagonal.shape[1]
    inverse = curvature.factorise(np.full((1, size), shift)).solve(np.eye(size)[None])[0]
    return np.linalg.inv(inverse) - shift * np.eye(size)


def check_derivatives(model, x, softness=0.0):
    size, data = x.shape[1], model.data()
    steps = 1e-6 * np.eye(size)
    with np.errstate(all="ignore"):
        point = model.evaluate(x, data, softness)
        gradient, curvature = point.derivatives(True)
        np.testing.assert_allclose(point.gradient(), gradient, rtol=1e-9, atol=1e-9)
        np.testing.assert_allclose(point.derivatives(False)[0], gradient, rtol=1e-9, atol=1e-9)
        up, down = (model.evaluate(x[-1] + sign * steps, data, softness) for sign in (1, -1))
        np.testing.assert_allclose(gradient[-1], (up.value - down.value) / 2e-6, rtol=1e-5, atol=1e-4)
        hessian = (up.gradient() - down.gradient()) / 2e-6
        # The Hessian is only available through solves, so it is shifted until it is positive.
        shift = np.abs(hessian).sum(axis=1) + 1
        factorisation = curvature.factorise(np.tile(shift, (len(x), 1)))
        inverse = factorisation.solve(np.tile(np.eye(size), (len(x), 1, 1)))[-1]
        assert factorisation.definite[-1]
        scale = np.sqrt(np.outer(shift, shift))
        np.testing.assert_allclose((np.linalg.inv(inverse) - np.diag(shift)) / scale, hessian / scale, atol=1e-6)
        np.testing.assert_allclose(factorisation.variances()[-1], inverse.diagonal(), rtol=1e-9)
