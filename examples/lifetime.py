"""Measure the lifetime of the D0 from sWeighted candidates, with an acceptance and a resolution for each event."""

import numpy as np

import templfit
from templfit import unbinned as u

mass = u.Observable("mass", 1800, 1930, label="Mass", unit="MeV")
time = u.Observable("time", -0.5, 4, label="Decay time", unit="ps")
error = u.Observable("error", 0.02, 0.25, label="Error of the decay time", unit="ps")

# The mass tells signal from background.
peak = u.Gaussian(mass, u.Parameter("mean", 1864, 1850, 1880), u.Parameter("width", 8, 2, 20), name="signal")
slope = u.Exponential(mass, u.Parameter("slope", -0.003, -0.02, 0.02), name="background")
spectrum = u.Sum([peak, slope], yields=[u.Parameter("n_signal", 14000, 0), u.Parameter("n_background", 6000, 0)])

# The acceptance is known from simulation. The errors of the vertex fit need a scale, and its times may have a bias.
acceptance = u.Spline(time, [-0.5, 0.1, 0.4, 0.8, 1.5, 4], [0.3, 0.35, 0.55, 0.85, 1.0, 1.05, 1.0, 0.9])
decay = u.Decay(
    time,
    u.Parameter("tau", 0.45, 0.1, 1),
    bias=u.Parameter("bias", 0, -0.1, 0.1),
    resolution=u.Parameter("scale", 1, 0.5, 2) * error,
    acceptance=acceptance,
    name="decay",
)

# 20,000 candidates. The fit will not need to know the decay times of the background.
errors = 0.02 + 0.23 * np.random.default_rng(0).beta(4, 14, 20_000)
signal = u.Product([peak, decay]).sample(values={"tau": 0.4103, "scale": 1.1}, given={"error": errors[:14_000]})
short_lived = u.Decay(time, 0.15, resolution=1.5 * error)
background = u.Product([slope, short_lived]).sample(given={"error": errors[14_000:]}, seed=1)
candidates = {name: np.append(signal[name], background[name]) for name in signal}

of_mass = spectrum.model(candidates)
weights = u.sweights(of_mass, templfit.fit(of_mass))["signal"]

model = decay.model(candidates, weight=weights, conditional=[error], poi="tau")
print(templfit.fit(model))
templfit.plot.save(templfit.project(model), "lifetime.png", log=True)
