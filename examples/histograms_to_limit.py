"""From simulated events, through histograms, to an upper limit and its plot."""

import hist
import numpy as np

import templfit

rng = np.random.default_rng(1)


def histogram(masses, weight=1.0):
    return hist.Hist.new.Reg(20, 100, 200, label="mass [GeV]").Weight().fill(masses, weight=weight)


signal, background = rng.normal(140, 6, 5000), 100 + rng.exponential(40, 40_000)

builder = templfit.Builder(poi="mu", overflow="drop")
builder.add_channel("search", histogram(100 + rng.exponential(40, 2000)), rebin=2)
builder.add_sample("search", "signal", histogram(signal, 0.01), normfactors=["mu"])
builder.add_sample("search", "background", histogram(background, 0.05), normfactors=["norm"])
builder.add_variation("search", "signal", "mass_scale", histogram(1.01 * signal, 0.01), symmetrise=True)
builder.add_normsys("efficiency", 1.05, samples="signal")

model = builder.workspace().model()
limit, yields = templfit.upper_limit(model, points=30), templfit.yields(model)
print(limit, yields, sep="\n\n")
templfit.plot.save(limit, "limit.pdf")
templfit.plot.save(yields, "yields.pdf")
