"""The likelihood written the slow, obvious way, straight from the formulas in the docs."""

import math

import numpy as np
import sympy
from scipy import interpolate, special, stats


def smooth_step(x):
    return (3 * x**5 - 10 * x**3 + 15 * x) / 8 if abs(x) < 1 else math.copysign(1, x)


def additive(scheme, up, down, t, radius):
    """The shift, from up = hi - nominal and down = nominal - lo."""
    a, b = (up - down) / 2, (up + down) / 2
    if scheme == "linear":
        return t * (up if t > 0 else down)
    if scheme == "quadratic":
        if abs(t) <= 1:
            return a * t**2 + b * t
        return up + (b + 2 * a) * (t - 1) if t > 1 else -down + (b - 2 * a) * (t + 1)
    return b * t + a * t * smooth_step(t / radius)


def factor(scheme, hi, lo, t, radius=None):
    if scheme == "smoothlog":
        return math.exp(additive("polylinear", math.log(hi), -math.log(lo), t, radius or 0.5))
    if scheme == "exponential" or (scheme == "polyexp" and abs(t) >= 1):
        return hi**t if t > 0 else lo**-t
    if scheme == "polyexp":
        ends = [[lo * (-math.log(lo)) ** k for k in range(3)], [1.0], [hi * math.log(hi) ** k for k in range(3)]]
        nodes = [-1, -1, -1, 0, 1, 1, 1]
        return float(interpolate.KroghInterpolator(nodes, [value for end in ends for value in end])(t))
    return 1 + additive(scheme, hi - 1, 1 - lo, t, radius or 1)


def log_poisson(count, mean):
    return special.xlogy(count, mean) - mean - special.gammaln(count + 1)


class Reference:
    def __init__(self, document, values):
        """``values`` has every parameter: a number, or a list for per-bin ones."""
        self.document, self.values = document, dict(values)
        self.config = document["measurements"][0]["config"]
        self.settings = {item["name"]: item for item in self.config["parameters"]}
        self.constraints = {}
        for item in document.get("formulas", []):
            self.values[item["name"]] = self.formula(item["expression"])

    def formula(self, text):
        numbers = {name: sympy.Float(value, 17) for name, value in self.values.items() if np.ndim(value) == 0}
        return float(sympy.sympify(text, numbers))

    def template(self, sample):
        nominal, logarithmic = np.array(sample["data"]), sample.get("morphing") == "log"
        base, shift, product = nominal, np.zeros(len(nominal)), np.ones(len(nominal))
        for spec in sample["modifiers"]:
            if spec["type"] == "morph":
                points, templates = spec["data"]["points"], spec["data"]["templates"]
                order, ends = (3, "natural") if spec.get("interpolation") == "cubic" else (1, None)
                base = interpolate.make_interp_spline(points, templates, order, bc_type=ends)(self.values[spec["name"]])
            if spec["type"] != "histosys":
                continue
            t, scheme = self.values[spec["name"]] * spec.get("scale", 1), spec.get("interpolation", "polylinear")
            hi, lo = np.array(spec["data"]["hi_data"]), np.array(spec["data"]["lo_data"])
            if spec.get("shape_only"):
                hi, lo = hi * nominal.sum() / hi.sum(), lo * nominal.sum() / lo.sum()
            if scheme in ("exponential", "polyexp", "polyratio", "smoothlog"):
                product *= [factor(scheme, *pair, t) for pair in zip(hi / nominal, lo / nominal, strict=True)]
            elif logarithmic:
                shift += additive(scheme, np.log(hi / nominal), np.log(nominal / lo), t, spec.get("smoothing", 1))
            else:
                shift += additive(scheme, hi - nominal, nominal - lo, t, spec.get("smoothing", 1))
        template = np.maximum(base * np.exp(shift) if logarithmic else base + shift, sample.get("floor", -np.inf))
        return product * (template * sample["total"] / template.sum() if "total" in sample else template)

    def factors(self, channel, sample):
        """The scale of the sample, and its per-bin factors."""
        scale, by_bin = 1.0, np.ones(len(sample["data"]))
        for spec in sample["modifiers"]:
            name, kind, data = spec["name"], spec["type"], spec["data"]
            if kind in ("normsys", "histosys"):
                self.constraints[name] = stats.norm.logpdf(0, self.values[name])
            if kind == "normsys":
                scale *= factor(spec.get("interpolation", "polyexp"), data["hi"], data["lo"], self.values[name])
            elif kind in ("normfactor", "lumi"):
                scale *= self.values[name]
            elif kind == "formula" and isinstance(data, str):
                scale *= self.formula(data)
            elif kind == "formula":
                by_bin *= [self.formula(text) for text in data]
            elif kind in ("staterror", "shapesys", "shapefactor"):
                by_bin *= self.values[name]
                if kind != "shapefactor":
                    self.constrain_gammas(channel, name, kind)
        return scale, by_bin

    def constrain_gammas(self, channel, name, kind):
        carriers = [(s["data"], m["data"]) for s in channel["samples"] for m in s["modifiers"] if m["name"] == name]
        sigmas = np.sqrt(sum(np.square(errors) for _, errors in carriers)) / sum(np.array(y) for y, _ in carriers)
        gammas = np.array(self.values[name])
        terms = (
            stats.norm.logpdf(1, gammas, sigmas) if kind == "staterror" else log_poisson(sigmas**-2, gammas / sigmas**2)
        )
        self.constraints[name] = terms.sum()

    def yields(self, channel):
        total, variance = 0, 0
        for sample in channel["samples"]:
            (scale, by_bin), errors = (
                self.factors(channel, sample),
                np.array(sample.get("errors", [0] * len(sample["data"]))),
            )
            cells = by_bin * self.template(sample)
            for k, error in enumerate(errors):
                if (name := f"prop_bin{channel['name']}_bin{k}_{sample['name']}") in self.values:
                    content, t = max(sample["data"][k], sample.get("floor", -np.inf)), self.values[name]
                    count = math.floor(content**2 / error**2 + 0.5)
                    if content >= 0.999 * error and count <= channel["auto_mc_stats"]["threshold"]:
                        cells[k], self.constraints[name] = cells[k] * t / count, log_poisson(count, t)
                    else:
                        cells[k], self.constraints[name] = cells[k] + t * error, stats.norm.logpdf(t)
            total, variance = total + scale * cells, variance + (scale * errors) ** 2
        for k in range(len(total)):
            if (name := f"prop_bin{channel['name']}_bin{k}") in self.values:
                total[k] += self.values[name] * math.sqrt(variance[k])
                self.constraints[name] = stats.norm.logpdf(self.values[name])
        return np.maximum(total, channel.get("floor", -np.inf))

    def chosen_constraint(self, setting):
        t, kind, sigma = (
            self.values[setting["name"]],
            setting.get("constraint", "gaussian"),
            setting.get("sigmas", [0])[0],
        )
        centre = setting.get("auxdata", setting.get("inits", [1.0]))[0]
        if kind == "gaussian":
            low = setting.get("sigmas_low", [sigma])[0]
            return -((t - centre) ** 2) / (2 * (low if t < centre else sigma) ** 2) - math.log(
                math.sqrt(math.pi / 2) * (low + sigma)
            )
        if kind == "poisson":
            return log_poisson(centre, setting["factors"][0] * t)
        if kind == "gamma":
            return stats.gamma.logpdf(t, sigma**-2, scale=sigma**2)
        return stats.lognorm.logpdf(centre, sigma, scale=t)

    def twice_nll(self):
        counts = {item["name"]: np.array(item["data"]) for item in self.document["observations"]}
        total = sum(log_poisson(counts[c["name"]], self.yields(c)).sum() for c in self.document["channels"])
        for name, setting in self.settings.items():
            if name in self.values and ("constraint" in setting or name == "lumi"):
                self.constraints[name] = self.chosen_constraint(setting)
        for block in self.config.get("correlations", []):
            names = block["parameters"]
            centres, sigmas = (np.array([self.settings[name][key][0] for name in names]) for key in ("inits", "sigmas"))
            covariance = np.outer(sigmas, sigmas) * np.where(np.eye(len(names)), 1, block["correlation"])
            self.constraints.update(dict.fromkeys(names, 0.0))
            total += stats.multivariate_normal.logpdf([self.values[name] for name in names], centres, covariance)
        return -2 * (total + sum(self.constraints.values()))
