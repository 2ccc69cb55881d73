"""Measure sin 2 beta from the decay times of tagged B mesons, each with its own resolution."""

import numpy as np

import templfit
from templfit import unbinned

shapes = unbinned.factory("""
    dt[-12,12]
    dterr[0.1,2.5]
    tag[B0bar=-1,B0=1]
    GaussModel::resolution(dt,bias[0,-2,2],scale[1,0.3,3],dterr)
    BCPGenDecay::decay(dt,tag,tau[1.4,0.5,3],dm[0.507],mistag[0.15],C[0,-1,1],S[0.3,-1,1],0,0,resolution,DoubleSided)
""")

errors = np.random.default_rng(0).gamma(6, 0.1, 8000).clip(0.1, 2.5)
truth = {"tau": 1.52, "S": 0.7, "bias": -0.2, "scale": 1.15}
data = shapes.pdf("decay", ["dt", "dterr"]).sample(values=truth, given={"dterr": errors})

model = shapes.model("decay", data, conditional=["dterr"], poi="S")
print(templfit.interval(model))
templfit.plot.save(templfit.project(model, ranges={"tag": "B0"}), "decay_time.png", log=True)
templfit.plot.save(templfit.project(model, fraction={"tag": "B0"}, bins=16), "asymmetry.png")
