"""One signal strength from the shape of a diphoton spectrum and from three four-lepton counts."""

import templfit
from templfit import unbinned as u

mu, theory = u.Parameter("mu", 1, 0, 5), u.Parameter("theory", 0, -5, 5, sigma=1)
mass = u.Observable("m", 105, 160, label="Diphoton mass", unit="GeV")
peak = u.Gaussian(mass, 125 * (1 + 0.002 * u.Parameter("photon_scale", 0, -5, 5, sigma=1)), 1.7, name="Higgs")
continuum = u.Exponential(mass, u.Parameter("slope", -0.03, -0.2, 0), name="continuum")
pdf = u.Sum([peak, continuum], [200 * mu * 1.08**theory, u.Parameter("photon_pairs", 15_000, 0)])
diphoton = pdf.workspace(pdf.sample(seed=1), channel="diphoton", poi="mu")

channels, observations = [], []
for name, signal, background, observed in [("4e", 4.1, 2.6, 6), ("2e2mu", 9.3, 6.0, 17), ("4mu", 7.2, 4.9, 11)]:
    on_signal = [
        {"name": "mu", "type": "normfactor", "data": None},
        {"name": "theory", "type": "normsys", "data": {"hi": 1.08, "lo": 1 / 1.08}},
    ]
    on_background = [{"name": "zz_rate", "type": "normsys", "data": {"hi": 1.15, "lo": 0.85}}]
    samples = [
        {"name": "Higgs", "data": [signal], "modifiers": on_signal},
        {"name": "ZZ", "data": [background], "modifiers": on_background},
    ]
    channels.append({"name": name, "samples": samples})
    observations.append({"name": name, "data": [observed]})
measurements = [{"name": "fit", "config": {"poi": "mu", "parameters": []}}]
four_leptons = {"channels": channels, "observations": observations, "measurements": measurements, "version": "1.0.0"}

combined = templfit.combine([diphoton, four_leptons])
combined.save("higgs.json")
model = combined.model()
print(templfit.interval(model), templfit.significance(model), sep="\n")
templfit.plot.save(templfit.compatibility(model), "channels.png")
