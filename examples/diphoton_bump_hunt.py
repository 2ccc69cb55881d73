"""Look for a narrow peak of unknown mass on a falling diphoton spectrum, whose function is not known either."""

import numpy as np

import templfit
from templfit import unbinned as u

mass = u.Observable("m", 105, 160, label="Diphoton mass", unit="GeV")
signal = u.CrystalBall(mass, u.Parameter("mH", 135, 110, 150), 1.6, 1.5, 5, name="signal")
falling = u.Exponential(mass, u.Parameter("slope", -0.03, -0.2, 0))
power_law = u.Formula((mass / 100) ** u.Parameter("power", -4, -12, 0))
background = u.Envelope([falling, power_law], name="background")
pdf = u.Sum(
    [signal, background], [u.Parameter("signal events", 100, 0, 2000), u.Parameter("background events", 2e4, 0)]
)

data = pdf.sample(values={"mH": 125, "signal events": 260}, seed=3)
model = pdf.model(data, channel="diphoton", poi="signal events")
print(templfit.fit(model))
templfit.plot.save(templfit.project(model, bins=55), "diphoton.png")

masses = np.arange(113, 149, 3.0)
print("local significance", max(templfit.significance(model, fixed={"mH": m}).z for m in masses))
templfit.plot.save({m: templfit.upper_limit(model, fixed={"mH": m}) for m in masses}, "diphoton_limits.png")
