"""Draws a model, its data and a confidence level from a seed. The kinds take turns."""

from dataclasses import dataclass
from math import pi, sqrt

import numpy as np

from validation.brute_force.likelihood import Data, Likelihood, Parameter
from validation.brute_force.peaks import BreitWigner, Gaussian, Peak
from validation.brute_force.templates import Factor, HistoSys, NormFactor, NormSys, Sample, Templates


@dataclass(frozen=True)
class Case:
    seed: int
    kind: str
    cl: float
    likelihood: Likelihood


def kind_of(seed):
    return list(KINDS)[seed % len(KINDS)]


def draw(seed):
    rng = np.random.default_rng(seed)
    cl = float(rng.choice([0.68, 0.95, 0.99], p=[0.3, 0.5, 0.2]))
    return Case(seed, kind_of(seed), cl, KINDS[kind_of(seed)](rng))


def _rounded(numbers):
    """To four digits, so that a workspace can be read and is the same on every machine."""
    if np.ndim(numbers):
        return np.array([_rounded(number) for number in numbers])
    return float(f"{numbers:.4g}")


def _log_uniform(rng, low, high, size=None):
    return _rounded(np.exp(rng.uniform(np.log(low), np.log(high), size)))


def _spectrum(rng):
    """Yields in 1 to 8 bins, flat or falling, from about one event to tens of thousands."""
    bins = rng.integers(1, 9)
    fall = np.exp(-rng.uniform(0, 3) * np.linspace(0, 1, bins))
    return _rounded(_log_uniform(rng, 3, 2e4) * fall * rng.uniform(0.7, 1.3, bins))


def _stated(rng, name, low, high, scale=1.0):
    """A free parameter that starts at 0, at 1 or anywhere, as far as its range allows."""
    low = _rounded(low)
    high = _rounded(high)
    anywhere = _rounded(rng.uniform(low, high))
    initial = float(rng.choice([0.0, 1.0, anywhere], p=[0.35, 0.45, 0.2]))
    return Parameter(name, initial if low <= initial <= high else anywhere, low, high, scale, stated=True)


def _pull(model):
    """Adds a nuisance parameter, and returns its name."""
    name = f"theta{np.count_nonzero(model.constrained)}"
    model.parameters.append(Parameter(name, 0.0, scale=0.5, constrained=True))
    return name


def _add_systematics(rng, model, signals, background, most):
    """Up to `most` ordinary two-sided variations, and sometimes a free background."""
    for _ in range(rng.integers(most + 1)):
        name = _pull(model)
        size = _log_uniform(rng, 0.02, 0.3)
        asymmetry = rng.uniform(0.7, 1.3)
        if rng.random() < 0.3:
            shifts = size * rng.uniform(-1, 1, len(background.nominal))
            variations = _rounded(background.nominal * [1 + shifts, 1 - asymmetry * shifts])
            background.shapes.append(HistoSys(name, *variations))
        else:
            variation = NormSys(name, _rounded(1 + size), _rounded(1 - asymmetry * size))
            for sample in signals if rng.random() < 0.5 else [background]:
                sample.factors.append(variation)
    if rng.random() < (0.3 if len(background.nominal) > 1 else 0.05):
        model.parameters.append(Parameter("norm", 1.0, low=0.0))
        background.factors.append(NormFactor("norm"))


def _observe(rng, model, truth):
    """Gives the model data around `truth`: mostly a toy, sometimes with a distortion or without fluctuations."""
    point = model.initial
    point[model.constrained] = np.clip(rng.normal(size=np.count_nonzero(model.constrained)), -2, 2)
    for index, parameter in enumerate(model.parameters):
        point[index] = truth.get(parameter.name, point[index])
    means = np.maximum(model.rates(point[:, None])[:, 0], 0)
    style = rng.random()
    if style < 0.25:
        means *= np.exp(rng.normal(size=len(means)) * np.minimum(0.7, 0.03 + 2.5 / np.sqrt(means + 1)))
    model.observe(np.round(means) if style > 0.9 else rng.poisson(means).astype(float))
    return model


def _true_value(rng, poi, typical):
    """No signal, or one of about the typical size, which may lie a little outside the stated range."""
    if rng.random() < 0.4:
        return 0.0
    return float(np.clip(typical, 1.2 * poi.low, 1.2 * poi.high))


def quadratic(rng):
    """An effective theory: the square of a sum of amplitudes, with one or two coefficients."""
    standard = _spectrum(rng)
    bins = len(standard)
    names = ["c", "d"] if rng.random() < 0.35 else ["c"]
    unit = _log_uniform(rng, 0.1, 10)  # where the squared term is as large as the standard one
    reach = unit * _log_uniform(rng, 0.2, 30)
    low = -reach * rng.choice([0, 1, rng.uniform(0.2, 2)], p=[0.15, 0.6, 0.25])
    parameters = [_stated(rng, "c", low + 0.0, reach)]

    # An amplitude is a vector in each bin, and the standard one lies along the first axis.
    amplitudes = []
    for _ in names:
        direction = rng.normal(size=3) + rng.choice([0.05, 0.3, 1]) * rng.normal(size=(bins, 3))
        if rng.random() < 0.25:
            direction[:, 0] = 0
        growth = np.exp(rng.uniform(0, 1.2) * np.linspace(-1, 1, bins))
        size = np.sqrt(standard) * growth / unit / np.linalg.norm(direction, axis=1)
        amplitudes.append(direction * size[:, None])

    signals = [Sample("standard", standard)]
    for name, amplitude in zip(names, amplitudes, strict=True):
        linear = 1.96 * np.sqrt(standard) * amplitude[:, 0]  # not quite 2, so that no yield reaches 0
        if linear.any():
            signals.append(Sample(f"{name}_linear", _rounded(linear), [Factor(name, lambda v, name=name: v[name])]))
        square = Factor(f"{name}^2", lambda v, name=name: v[name] ** 2)
        signals.append(Sample(f"{name}_square", _rounded((amplitude**2).sum(axis=1)), [square]))
    background = Sample("background", _rounded(standard * _log_uniform(rng, 0.05, 5) * rng.uniform(0.5, 1.5, bins)))
    model = Templates(parameters, [*signals, background])
    model.last_return = 10 * unit  # the squared term outgrows the linear one by 7 units in every bin
    truth = {"c": _true_value(rng, parameters[0], unit * rng.normal() * rng.choice([0.2, 1]))}
    if "d" in names:
        mixed = 1.98 * (amplitudes[0] * amplitudes[1]).sum(axis=1)
        signals.append(Sample("mixed", _rounded(mixed), [Factor("c * d", lambda v: v["c"] * v["d"])]))
        model.samples.append(signals[-1])
        bound = _rounded(unit * _log_uniform(rng, 1, 20))
        parameters.append(_stated(rng, "d", -bound, bound, scale=bound / 4))
        model.last_return += 4 * bound  # d can cancel c for as long as its range lasts
        half = np.geomspace(0.05 * unit, bound, 6)
        model.valleys["d"] = [*-half, *half]
        truth["d"] = _true_value(rng, parameters[1], 0.5 * unit * rng.normal())
    _add_systematics(rng, model, signals, background, most=4 - len(names))
    return _observe(rng, model, truth)


def periodic(rng):
    """An oscillation, `amplitude * sin²(frequency * baseline + phase)`, that adds events or takes them away."""
    flux = _spectrum(rng)
    bins = len(flux)
    baselines = _rounded(_log_uniform(rng, 0.1, 10) * np.linspace(1, rng.uniform(0.2, 0.9), bins))
    phases = np.zeros(bins)
    if rng.random() < 0.2:  # an angle: one period for all bins
        baselines[:] = baselines[0]
        phases = _rounded(rng.uniform(0, pi, bins))
    period = pi / baselines[0]
    top = period * _log_uniform(rng, 0.7, 10)
    depth = _rounded(min(0.95, _log_uniform(rng, 1, 20) / sqrt(flux.sum())))
    sign = float(rng.choice([-1, 1]))
    truth = {"frequency": rng.uniform(0, top), "amplitude": depth}

    if rng.random() < 0.35:
        amplitude = _stated(rng, "amplitude", 0, min(1, depth * _log_uniform(rng, 0.7, 30)))
        frequency = _stated(rng, "frequency", period * rng.uniform(0.1, 0.5), top, scale=period / 10)
        model = Templates([amplitude, frequency], [])
        model.valleys["frequency"] = np.linspace(frequency.low, frequency.high, int(6 * top / period) + 3)
        model.is_linear = True
        model.last_return = 16 * amplitude.high  # another frequency may fit with a larger amplitude
        truth["amplitude"] = min(1, _true_value(rng, amplitude, depth))
    else:
        frequency = _stated(rng, "frequency", -top if rng.random() < 0.2 else 0, top)
        model = Templates([frequency], [], period)
        if rng.random() < 0.35:
            model.parameters.append(_stated(rng, "amplitude", depth * rng.choice([0, 0.3]), min(1, 3 * depth)))
        truth["frequency"] = _true_value(rng, frequency, truth["frequency"])

    def probability(values):
        angles = baselines[:, None] * values["frequency"] + phases[:, None]
        return 1 + sign * values.get("amplitude", depth) * np.sin(angles) ** 2

    size = "amplitude" if len(model.parameters) == 2 else depth
    operator = "+" if sign > 0 else "-"
    texts = [f"1 {operator} {size} * sin({a} * frequency + {b})^2" for a, b in zip(baselines, phases, strict=True)]
    signal = Sample("signal", flux, [Factor(texts, probability)])
    background = Sample("background", _rounded(flux * _log_uniform(rng, 0.02, 1) * rng.uniform(0.5, 1.5, bins)))
    model.samples = [signal, background]
    _add_systematics(rng, model, [signal], background, most=2)
    return _observe(rng, model, truth)


def interfering(rng):
    """A signal in proportion to mu, and its interference with a continuum in proportion to the root."""
    continuum = _spectrum(rng)
    bins = len(continuum)
    signal = _rounded(continuum * _log_uniform(rng, 0.02, 2) * np.exp(rng.uniform(0, 1) * np.linspace(-1, 1, bins)))
    coherence = rng.uniform(0.2, 0.95) * rng.choice([-1, 1], p=[0.8, 0.2])
    coherence = np.clip(coherence + rng.choice([0.02, 0.2, 0.6]) * rng.normal(size=bins), -0.95, 0.95)
    interference = _rounded(2 * coherence * np.sqrt(signal * continuum))
    root = Factor("sqrt(mu)", lambda v: np.sqrt(v["mu"]))
    if rng.random() < 0.5:
        signals = [
            Sample("signal", signal, [NormFactor("mu")]),
            Sample("interference", interference, [root]),
            Sample("continuum", continuum),
        ]
    else:  # from three positive templates, as in off-shell Higgs measurements
        signals = [
            Sample("signal", signal, [Factor("mu - sqrt(mu)", lambda v: v["mu"] - np.sqrt(v["mu"]))]),
            Sample("together", signal + interference + continuum, [root]),
            Sample("continuum", continuum, [Factor("1 - sqrt(mu)", lambda v: 1 - np.sqrt(v["mu"]))]),
        ]
    unit = continuum.sum() / signal.sum()
    poi = _stated(rng, "mu", 0, unit * _log_uniform(rng, 0.3, 100))
    background = Sample("background", _rounded(continuum * _log_uniform(rng, 0.05, 5) * rng.uniform(0.5, 1.5, bins)))
    model = Templates([poi], [*signals, background])
    model.last_return = 4 * (continuum / signal).max()  # the signal outgrows its interference in every bin
    model.grid_core = 1e-9  # the root has a cusp at 0
    _add_systematics(rng, model, signals, background, most=3)
    return _observe(rng, model, {"mu": _true_value(rng, poi, unit * _log_uniform(rng, 0.01, 4))})


def one_sided(rng):
    """A linear signal, and two to four variations whose up and down go the same way."""
    nominal = _spectrum(rng)
    bins = len(nominal)
    noise = np.sqrt(nominal + (0.05 * nominal) ** 2)
    shape = np.exp(rng.uniform(-1, 2) * np.linspace(-1, 0, bins)) * rng.uniform(0.3, 1, bins)
    unit = _log_uniform(rng, 0.2, 5)  # about the error of mu
    signal = Sample("signal", _rounded(noise * shape / np.linalg.norm(shape) / unit), [NormFactor("mu")])
    background = Sample("background", nominal)
    top = unit * _log_uniform(rng, 2, 100)
    poi = _stated(rng, "mu", -min(top, 2 * unit) if rng.random() < 0.15 else 0, top)
    model = Templates([poi], [signal, background])
    model.is_linear = True
    count = rng.integers(2, 5)
    for _ in range(count):
        name = _pull(model)
        model.valleys[name] = [-1.0, 1.0]
        sample = signal if rng.random() < 0.15 else background
        size = _log_uniform(rng, 0.03, 0.3) * rng.choice([-1, 1])
        ratio = 1 if rng.random() < 0.2 else rng.uniform(0.3, 1.4)
        if rng.random() < 0.5:
            sample.factors.append(NormSys(name, _rounded(1 + size), _rounded(1 + ratio * size)))
        else:
            shifts = size * rng.uniform(rng.choice([-1, 0.2]), 1, bins)
            scatter = 1 if ratio == 1 else rng.uniform(0.7, 1.3, bins)
            variations = _rounded(sample.nominal * [1 + shifts, 1 + ratio * scatter * shifts])
            sample.shapes.append(HistoSys(name, *variations))
    _add_systematics(rng, model, [signal], background, most=1 if count < 4 else 0)
    return _observe(rng, model, {"mu": _true_value(rng, poi, unit * rng.uniform(0, 5))})


def weak_peak(rng):
    """A bump hunt: at most a few sigma of signal, at a free mass and often with a free width."""
    low = float(rng.choice([0, 100, 500]))
    span = float(rng.choice([10, 60, 200]))
    binned = rng.random() < 0.5
    background = _log_uniform(rng, 20, 1e5) if binned else _log_uniform(rng, 8, 300)
    width = _rounded(span * _log_uniform(rng, 0.02, 0.07))
    slope = _rounded(-rng.uniform(0, 3) / span)
    noise = sqrt(1 + 4 * background * width / span)
    signal = _rounded(noise * _log_uniform(rng, 0.3, 3))

    margins = rng.uniform(0.03, 0.25, 2) * span
    mass = _stated(rng, "mass", low + margins[0], low + span - margins[1], scale=width / 2)
    parameters = [_stated(rng, "mu", 0, noise / signal * _log_uniform(rng, 2, 40)), mass]
    truth = {"mass": rng.uniform(mass.low, mass.high), "width": width, "norm": 1.0, "slope": slope}
    truth["mu"] = _true_value(rng, parameters[0], noise / signal * rng.uniform(0.5, 3.5))
    if rng.random() < 0.65:
        bounds = _rounded(width * np.array([rng.uniform(0.4, 0.8), rng.uniform(1.5, 3)])).tolist()
        parameters.append(Parameter("width", width, *bounds, scale=width / 4, stated=True))
    if rng.random() < 0.8:
        parameters.append(Parameter("norm", 1.0, 0.0, 10.0, stated=True))
    if rng.random() < 0.5:
        parameters.append(Parameter("slope", slope, _rounded(-8 / span), _rounded(3 / span), 1 / span, stated=True))
    free = [parameter.name for parameter in parameters]
    held = {name: value for name, value in truth.items() if name not in free}
    shape = Gaussian() if rng.random() < 0.75 else BreitWigner()
    model = Peak(parameters, held, shape, low, low + span, signal, background)

    # Events are drawn as a fine histogram. Sometimes the background has a wave that the model lacks.
    edges = np.linspace(low, low + span, rng.integers(8, 41) + 1 if binned else 2001)
    means = model.bin_yields(np.array([[truth[name]] for name in free]), edges)[:, 0]
    if rng.random() < 0.2:
        wave = np.sin(rng.uniform(4, 15) * (edges[1:] - low) / span + rng.uniform(0, 2 * pi))
        means *= 1 + min(0.5, 4 / sqrt(background)) * wave
    counts = rng.poisson(means)
    if binned:
        model.edges = edges
        model.observed = Data(counts.astype(float), np.ones(len(counts)), np.zeros(len(free)))
    else:
        positions = np.repeat((edges[1:] + edges[:-1]) / 2, counts)
        model.observed = model.events(positions, np.ones(len(positions)))
    return model


KINDS = {
    "quadratic": quadratic,
    "periodic": periodic,
    "interfering": interfering,
    "one-sided": one_sided,
    "peak": weak_peak,
}
