"""Fit the eight angular observables of B -> K* mu mu in three angles, with an acceptance."""

import math

import templfit
from templfit import unbinned as u

TRUTH = {"FL": 0.65, "AFB": -0.08, "S3": -0.02, "S4": -0.15, "S5": -0.2, "S7": -0.05, "S8": 0.03, "S9": -0.01}
RATE = """
    3/4 * (1 - FL) * sk^2 + FL * ck^2 + (1/4 * (1 - FL) * sk^2 - FL * ck^2) * (2 * cl^2 - 1)
    + 4/3 * AFB * sk^2 * cl + sk^2 * sl^2 * (S3 * cos(2 * phi) + S9 * sin(2 * phi))
    + 4 * sk * ck * sl * cl * (S4 * cos(phi) + S8 * sin(phi)) + 2 * sk * ck * sl * (S5 * cos(phi) + S7 * sin(phi))
"""
ACCEPTANCE = """
    1 - 0.15 * ck - 0.25 * legendre(2, ck) - 0.35 * legendre(2, cl) + 0.1 * legendre(2, ck) * legendre(2, cl)
    + 0.05 * (1 - cl^2) * cos(2 * phi)
"""


def declare():
    cl = u.Observable("cl", -1, 1, label=r"$\cos\theta_\ell$")
    ck = u.Observable("ck", -1, 1, label=r"$\cos\theta_K$")
    phi = u.Observable("phi", -math.pi, math.pi, label=r"$\phi$")
    parameters = [u.Parameter("FL", 0.5, 0, 1), *(u.Parameter(name, 0, -1, 1) for name in TRUTH if name != "FL")]
    sines = {"sl": u.formula("sqrt(1 - cl^2)", cl), "sk": u.formula("sqrt(1 - ck^2)", ck)}
    rate = u.Formula(u.formula(RATE, cl, ck, phi, *parameters, **sines))
    acceptance = u.Formula(u.formula(ACCEPTANCE, cl, ck, phi))
    return u.Product([rate, acceptance], name="decays")


if __name__ == "__main__":
    pdf = declare()
    model = pdf.model(pdf.sample(5000, TRUTH, seed=1))
    print(templfit.fit(model))
    templfit.plot.save(templfit.project(model), "angles.png")
