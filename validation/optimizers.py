"""Compare the default fit with MINUIT and SciPy on awkward random models: python -m validation.optimizers [COUNT]"""

import argparse
import sys
import warnings

import numpy as np
from iminuit import Minuit
from scipy import optimize

import templfit
from validation.common import default_bounds
from validation.random_models import histfactory

MARGIN = 1e-4  # in -2 ln L


def best_of_peers(model):
    """The lowest -2 ln L that MIGRAD, SLSQP and L-BFGS-B reach from the initial values, with exact gradients."""
    parameters, data = model.parameters, model.data()
    sides = default_bounds(parameters)  # pyhf's
    low, high = (np.where(parameters.fixed, parameters.inits, side) for side in sides)

    def value(x):
        return min(model.evaluate(np.array(x)[None], data).value[0], 1e30)

    def gradient(x):
        return np.nan_to_num(model.evaluate(np.array(x)[None], data).gradient()[0])

    minuit = Minuit(value, parameters.inits, grad=gradient)
    minuit.errordef, minuit.tol, minuit.limits = 0.5, 1e-3, np.stack([low, high], axis=1)
    ends = [np.array(minuit.migrad(3000, iterate=2).values)]
    for method in ("SLSQP", "L-BFGS-B"):
        bounds, options = optimize.Bounds(low, high), {"maxiter": 300}
        ends.append(
            optimize.minimize(
                value, parameters.inits, jac=gradient, method=method, bounds=bounds, tol=1e-10, options=options
            ).x
        )
    return 2 * (np.nanmin([value(np.clip(x, low, high)) for x in ends]) + model.constant(data)[0])


def compare(seed):
    """None if the default fit is as low as the peers'; otherwise what happened."""
    model = templfit.load(histfactory(seed, awkward=True)).model()
    try:
        ours = templfit.fit(model).twice_nll
    except templfit.FitError as error:
        return "named failure", str(error)
    with np.errstate(all="ignore"):
        gap = ours - best_of_peers(model)
    if gap <= MARGIN:
        return None
    closed = ours - templfit.fit(model, restarts=20).twice_nll > gap - MARGIN
    return "higher minimum", f"{gap:.3g} above; restarts=20 {'finds' if closed else 'misses'} the lower one"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    counts = {"higher minimum": 0, "named failure": 0}
    for seed in range(arguments.first, arguments.first + arguments.count):
        if outcome := compare(seed):
            counts[outcome[0]] += 1
            print(f"seed {seed}: {outcome[0]}: {outcome[1]}", flush=True)
    print(f"{arguments.count} models: {counts}")
    return counts["higher minimum"] > 0 or counts["named failure"] >= 0.005 * arguments.count


if __name__ == "__main__":
    sys.exit(main())
