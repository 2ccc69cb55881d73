"""Simplified likelihoods against spey, which the extra 'peers' installs. For times: python -m validation.check_spey"""

import os
import time
import warnings

import numpy as np
from tabulate import tabulate

import templfit
from validation.common import close

_TOLERANCE = 1e-3  # spey's minimiser and its search for a limit stop at about this
_TIMED = [(22, 0.0), (66, 0.0), (300, 0.0), (22, 0.5), (66, 0.5), (300, 0.5), (22, 1.2), (66, 1.2)]  # bins, skewness


def random_inputs(bins, seed, skewness=0.0):
    """Backgrounds fall from 3,000 events to 0.5, so that some bins are empty. ``skewness`` is the largest."""
    rng = np.random.default_rng(seed)
    mean = np.geomspace(3000, 0.5, bins)
    errors = 0.1 * mean + 0.5 * np.sqrt(mean)
    shared = rng.normal(size=(bins, 5))
    covariance = shared @ shared.T + 3 * np.eye(bins)
    scales = errors / np.sqrt(covariance.diagonal())
    return {
        "observed": rng.poisson(mean),
        "background": mean,
        "covariance": covariance * np.outer(scales, scales),
        "signal": rng.uniform(0, 4, bins) * np.sqrt(mean / bins),
        "third_moments": skewness * rng.uniform(0, 1, bins) * errors**3 if skewness else None,
    }


def spey_model(observed, background, covariance, signal, third_moments=None):
    os.environ.setdefault("SPEY_CHECKUPDATE", "OFF")
    import spey

    given = {"signal_yields": signal, "background_yields": background, "data": observed}
    if third_moments is None:
        return spey.get_backend("default.correlated_background")(**given, covariance_matrix=covariance)
    backend = spey.get_backend("default.third_moment_expansion")
    return backend(**given, covariance_matrix=covariance, third_moment=third_moments)


def spey_convention(model):
    return {"prefit": True, "start": templfit.fit(model, fixed={"mu": 0})}


def compared(case, inputs):
    theirs = spey_model(**inputs)
    model = templfit.simplified_likelihood(**inputs).model()
    options = spey_convention(model)
    test = templfit.hypotest(model, **options)
    yield close(case, "CLs", test.cls, 1 - theirs.exclusion_confidence_level()[0], absolute=_TOLERANCE)
    band = 1 - np.array(theirs.exclusion_confidence_level(expected="aposteriori"))
    yield close(case, "expected CLs", sorted(test.cls_expected), sorted(band), absolute=_TOLERANCE)
    yield close(case, "limit", templfit.upper_limit(model, **options).observed, theirs.poi_upper_limit(), _TOLERANCE)


def simplified_likelihoods():
    for bins in (2, 8, 22):
        for skewness in (0.0, 1.0):
            for seed in range(5):
                yield from compared(f"{bins} bins, skewness to {skewness:g}", random_inputs(bins, seed, skewness))


def _timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def _times(bins, skewness):
    inputs = random_inputs(bins, 0, skewness)
    model, building = _timed(lambda: templfit.simplified_likelihood(**inputs).model())
    ours, testing = _timed(lambda: templfit.hypotest(model, **spey_convention(model)).cls)
    theirs, in_spey = _timed(lambda: 1 - spey_model(**inputs).exclusion_confidence_level()[0])
    return bins, skewness, building, testing, in_spey, ours, theirs


def main():
    warnings.simplefilter("ignore")
    _times(2, 1.0)  # The imports are not timed.
    rows = [_times(bins, skewness) for bins, skewness in _TIMED]
    print(tabulate(rows, ["bins", "skewness", "build and compile, s", "CLs, s", "spey, s", "CLs", "of spey"]))


if __name__ == "__main__":
    main()
