"""Unfold a smeared, falling spectrum, without and with Tikhonov regularisation."""

import numpy as np

import templfit

rng = np.random.default_rng(2)
edges = np.linspace(0, 100, 9)


def simulate(events, slope):
    truth = rng.exponential(slope, events)
    return truth, truth + rng.normal(0, 9, events)


truth, reconstructed = simulate(500_000, 35)
# The last truth bin is open, since events from beyond the range also migrate into it.
response = np.histogram2d(truth, reconstructed, [[*edges[:-1], np.inf], np.linspace(0, 100, 17)])[0] / 100
data = np.histogram(simulate(5000, 40)[1], np.linspace(0, 100, 17))
simulated = np.histogram(truth, [*edges[:-1], np.inf])[0] / 100

for strength in (0, 10):
    model = templfit.unfolding(response, data, tikhonov=strength).model()
    fit = templfit.fit(model)
    print(f"strength {strength}")
    for poi, low, events in zip(model.pois, edges, simulated, strict=False):
        print(f"  from {low:5.1f}: {fit.values[poi] * events:6.0f} +- {fit.errors[poi] * events:3.0f}")
