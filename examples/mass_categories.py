"""A B mass fit in 8 categories. They share the mass, the tail and a branching ratio, and have their own resolutions."""

import templfit
from templfit import unbinned as u

mass = u.Observable("mass", 5100, 5600, unit="MeV")
peak = u.Parameter("peak", 5279, 5250, 5310)
alpha = u.Parameter("alpha", 1.5, 0.5, 4)
ratio = u.Parameter("ratio", 0.1, 0, 1)  # of the yields of Bs and B0

pdfs = {}
for k in range(8):
    width = u.Parameter(f"width{k}", 12 + k, 5, 40)
    signal = u.Parameter(f"signal{k}", 1500 + 200 * k, 0, 100_000)
    background = u.Parameter(f"background{k}", 3000 - 200 * k, 0, 100_000)
    shapes = [
        u.CrystalBall(mass, peak, width, alpha, 3),
        u.CrystalBall(mass, peak + 87.4, width, alpha, 3),
        u.Exponential(mass, u.Parameter(f"slope{k}", -0.003, -0.02, 0.02)),
    ]
    pdfs[f"c{k}"] = u.Sum(shapes, yields=[signal, ratio * signal, background])

events = {name: pdf.sample(seed=k) for k, (name, pdf) in enumerate(pdfs.items())}
model = u.Simultaneous(u.Category("category", list(pdfs)), pdfs).model(events, poi="ratio")
print(templfit.fit(model))
print(templfit.interval(model, "ratio"))
