"""Each analytic type of HS3 distribution as one of our pdfs, still in the names of the file."""

from collections.abc import Callable

import numpy as np

from templfit.base.errors import InputError, choose
from templfit.base.jsontext import Document
from templfit.base.lists import as_list
from templfit.expression import quote
from templfit.formats.hs3.decays import smeared_decay
from templfit.formats.hs3.entries import argument, check_keys, inside, term, type_of
from templfit.formats.hs3.functions import Functions, all_weights
from templfit.formats.hs3.graph import MAX_SIZE, Table, bin_volumes
from templfit.model.pdf_trees import map_leaves
from templfit.model.pdfs import builtin, table
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.slots import Role

MAX_DEPTH = 50  # of distributions inside each other
_SPELLINGS = {"normal_dist": "gaussian_dist", "argus_dist": "ARGUS_dist", "binsampling": "binsampling_dist"}
RATE_DENSITIES = ("weighted_sum_dist", "rate_density_dist", "bincounts_density_dist")
_BALL_KEYS = ("m", "m0", *(key + side for key in ("sigma", "alpha", "n") for side in ("", "_L", "_R")))


def _formula(text: str) -> Document:
    return {"type": "formula", "expression": text}


class Distributions:
    """``axes`` are those of the data, by name. A constraint has none."""

    def __init__(self, functions: Functions, axes: dict[str, Document]) -> None:
        self.functions = functions
        self.contents = functions.contents
        self.axes = axes
        self._path: list[str] = []
        self._parts = 0

    def pdf(self, name: str) -> Document:
        entry = self.contents.entry("distributions", name)
        self._parts += 1
        if name in self._path or len(self._path) > MAX_DEPTH or self._parts > MAX_SIZE:
            raise InputError(f"{name!r} depends on itself, or is too deep or too large when written out")
        self._path.append(name)
        with inside(f"distribution {name!r}"):
            kind = type_of(entry)
            kind = _SPELLINGS.get(kind, kind)
            if kind == "histfactory_dist":
                raise InputError("a histfactory_dist can be combined only with constraints, in a product")
            classes = table.by_hs3_type()
            if choose("type", kind, dict.fromkeys([*classes, *_TYPES])) in _TYPES:
                read, keys = _TYPES[kind]
                check_keys(entry, ("name", "type", *keys))
                spec = read(self, entry)
            else:
                check_keys(entry, ("name", "type", *classes[kind].hs3_keys().values()))
                spec = self._shape(classes[kind], entry)
        self._path.pop()
        return spec | {"name": name}

    def _shape(self, cls: type[Pdf], entry: Document) -> Document:
        """One whose arguments are ours under the names that its class states."""
        spec: Document = {"type": cls.kind}
        reads = cls.hs3.reads if cls.hs3 else {}
        for slot, key in cls.hs3_keys().items():
            if key not in entry and not slot.is_required:
                continue
            if slot.role is Role.PART:
                spec[slot.name] = map_leaves(self.pdf, entry[key])
            elif slot.name in reads:
                spec[slot.name] = reads[slot.name].format(argument(entry[key]))
            else:
                spec[slot.name] = map_leaves(argument, entry[key]) if slot.holds_terms else entry[key]
        return spec

    def poisson(self, entry: Document) -> Document:
        return self._shape(builtin.Poisson, {"integer": False} | entry)

    def polynomial(self, entry: Document) -> Document:
        return self._shape(builtin.Polynomial, entry) | {"lowest_order": 0}

    def uniform(self, entry: Document) -> Document:
        factors = [{"type": "uniform", "x": quote(name)} for name in as_list(entry["x"])]
        return factors[0] if len(factors) == 1 else {"type": "product", "pdfs": factors}

    def crystal_ball(self, entry: Document) -> Document:
        """A key without a side serves both. With only such keys there is one tail, as in ROOT."""
        for key in ("sigma", "alpha", "n"):
            if key in entry and (f"{key}_L" in entry or f"{key}_R" in entry):
                raise InputError(f"{key!r} cannot be given both with and without a side")
        if not any(key.endswith(("_L", "_R")) for key in entry):
            return self._shape(builtin.CrystalBall, entry)
        sides = {key + side: entry[key] for key in ("sigma", "alpha", "n") if key in entry for side in ("_L", "_R")}
        sides |= entry
        if "alpha_R" not in sides and "n_R" not in sides and sides["sigma_L"] == sides["sigma_R"]:
            one_tail = {key: sides[f"{key}_L"] for key in ("sigma", "alpha", "n")}
            return self._shape(builtin.CrystalBall, entry | one_tail)
        return self._shape(builtin.DoubleCrystalBall, sides)

    def barlow_beeston(self, entry: Document) -> Document:
        factors = [
            {"type": "poisson", "x": argument(count), "mean": f"{term(gamma)} * {term(count)}", "rounded": False}
            for gamma, count in zip(entry["x"], entry["expected"], strict=True)
        ]
        return {"type": "product", "pdfs": factors}

    def histogram(self, entry: Document) -> Document:
        steps = self.functions.histogram(entry)
        contents = entry["data"]["contents"]
        if len(steps.edges) == 1:
            ((name, edges),) = steps.edges.items()
            return {"type": "histogram", "x": quote(name), "edges": edges.tolist(), "contents": contents}
        densities = np.array(contents) / bin_volumes(steps.edges)
        return _formula(Table(steps.edges, list(map(term, densities))).text())

    def generic(self, entry: Document) -> Document:
        return _formula(self.functions.expression(entry))

    def density(self, entry: Document) -> Document:
        return _formula(term(entry["function"]))

    def log_density(self, entry: Document) -> Document:
        return _formula(f"exp({term(entry['function'])})")

    def generalized_normal(self, entry: Document) -> Document:
        x, mean, alpha, beta = (term(entry[key]) for key in ("x", "mean", "alpha", "beta"))
        return _formula(f"exp(-(abs({x} - {mean}) / {alpha})^{beta})")

    def power_sum(self, entry: Document) -> Document:
        pairs = zip(entry["coefficients"], entry["exponents"], strict=True)
        return _formula(" + ".join(f"{term(factor)} * {term(entry['x'])}^{term(power)}" for factor, power in pairs))

    def exponential_polynomial(self, entry: Document) -> Document:
        return _formula(f"exp({self.functions.polynomial(entry)})")

    def relativistic_breit_wigner(self, entry: Document) -> Document:
        if len(self.axes) != 1:
            raise InputError("it does not name its variable, so its data must have one axis")
        m = quote(next(iter(self.axes)))
        widths = []
        for channel in entry["channels"]:
            check_keys(channel, ("name", "Gamma", "m1", "m2", "l", "R"))
            if channel.get("l", 0) != 0:
                raise InputError("an angular momentum 'l' above 0 is not supported")
            first = term(channel.get("m1", 0))
            second = term(channel.get("m2", 0))
            phase_space = f"sqrt(max(1 - (({first} + {second}) / {m})^2, 0) * (1 - (({first} - {second}) / {m})^2))"
            widths.append(f"{term(channel['Gamma'])} * {phase_space}")
        pole = term(entry["mass"])
        return _formula(f"{m} * {widths[0]} / (({pole}^2 - {m}^2)^2 + ({pole} * ({' + '.join(widths)}))^2)")

    def mixture(self, entry: Document) -> Document:
        return _mixed(entry, [self.pdf(name) for name in entry["summands"]])

    def product(self, entry: Document) -> Document:
        return self._shape(builtin.Product, entry)

    def efficiency_product(self, entry: Document) -> Document:
        return {"type": "product", "pdfs": [self.pdf(entry["pdf"]), _formula(term(entry["eff"]))]}

    def weighted_sum(self, entry: Document) -> Document:
        text = self.functions.weighted_sum(entry)
        return self._with_rate(text) if entry.get("extended") else _formula(text)

    def rate_density(self, entry: Document) -> Document:
        return self._with_rate(term(entry["density"]))

    def _with_rate(self, density: str) -> Document:
        """A pdf that expects as many events as the integral of the density."""
        variables = self.functions.graph.variables(density)
        axes = [axis for name, axis in self.axes.items() if name in variables]
        return {
            "type": "extended",
            "pdf": _formula(density),
            "events": self.functions.integrated(self._path[-1], density, axes),
        }

    def rate_extended(self, entry: Document) -> Document:
        return {"type": "extended", "pdf": self.pdf(entry["dist"]), "events": argument(entry["rate"])}

    def projection(self, entry: Document) -> Document:
        return self._projected(self.pdf(entry["input_pdf"]), set(entry["observables"]))

    def _projected(self, spec: Document, hidden: set[str]) -> Document:
        """The pdf, integrated over the ``hidden`` variables."""
        variables = self.functions.graph.variables_in
        if hidden.isdisjoint(variables(spec)):
            return spec
        if spec["type"] == "sum":
            return spec | {"pdfs": [self._projected(part, hidden) for part in spec["pdfs"]]}
        if spec["type"] == "extended":
            return spec | {"pdf": self._projected(spec["pdf"], hidden)}
        factors = spec["pdfs"] if spec["type"] == "product" else [spec]
        kept = [factor for factor in factors if hidden.isdisjoint(variables(factor))]
        integrated = [factor for factor in factors if factor not in kept]
        if any(variables(factor) & self.axes.keys() for factor in integrated) or not kept:
            text = " * ".join(map(_unnormalised, integrated))
            axes = [{"name": name} for name in sorted(hidden)]
            kept.append(_formula(self.functions.integrated(self._path[-1], text, axes)))
        return kept[0] if len(kept) == 1 else {"type": "product", "pdfs": kept}

    def bin_sampling(self, entry: Document) -> Document:
        """Binned data meet the integrals over their bins anyway."""
        return self.pdf(entry["pdf"])

    def convolution(self, entry: Document) -> Document:
        pdfs = [self.pdf(entry["pdf1"]), self.pdf(entry["pdf2"])]
        return {"type": "convolution", "x": quote(entry["conv_var"]), "pdfs": pdfs}

    def gaussian_resolution(self, entry: Document) -> Document:
        return self._shape(builtin.Gaussian, entry)

    def decay(self, entry: Document) -> Document:
        return smeared_decay(self.functions, entry, self.axes.get(entry["t"], {"name": entry["t"]}))


def _unnormalised(spec: Document) -> str:
    formula = table.by_kind()[spec["type"]].formula
    if not formula:
        raise InputError(f"a {spec['type']} pdf cannot be integrated over some of its variables")
    return formula.format(**{key: f"({value})" for key, value in spec.items()})


def _mixed(entry: Document, pdfs: list[Document]) -> Document:
    spec = {"type": "sum", "pdfs": pdfs}
    coefficients = entry.get("coefficients") or []
    if not coefficients:
        return spec if len(pdfs) > 1 else pdfs[0]
    weights = all_weights(coefficients, len(pdfs))
    if len(coefficients) < len(pdfs):
        if entry.get("extended"):
            raise InputError("an extended mixture takes one coefficient for each summand")
        return spec | {"fractions": list(map(argument, coefficients))}
    if entry.get("extended", True):
        return spec | {"yields": list(map(argument, coefficients))}
    fractions = [f"{weight} / ({' + '.join(weights)})" for weight in weights[:-1]]
    return spec | {"fractions": fractions} if fractions else pdfs[0]


_MIXTURE_KEYS = ("summands", "coefficients", "extended", "x")
# type: (its reader, its keys), for those that need more than a change of names
_TYPES: dict[str, tuple[Callable[[Distributions, Document], Document], tuple[str, ...]]] = {
    "poisson_dist": (Distributions.poisson, ("x", "mean", "integer")),
    "polynomial_dist": (Distributions.polynomial, ("x", "coefficients")),
    "uniform_dist": (Distributions.uniform, ("x",)),
    "crystalball_dist": (Distributions.crystal_ball, _BALL_KEYS),
    "crystalball_doublesided_dist": (Distributions.crystal_ball, _BALL_KEYS),
    "barlow_beeston_lite_poisson_constraint_dist": (Distributions.barlow_beeston, ("x", "expected")),
    "histogram_dist": (Distributions.histogram, ("data",)),
    "generic_dist": (Distributions.generic, ("expression",)),
    "density_function_dist": (Distributions.density, ("function",)),
    "log_density_function_dist": (Distributions.log_density, ("function",)),
    "generalized_normal_dist": (Distributions.generalized_normal, ("x", "mean", "alpha", "beta")),
    "power_sum_dist": (Distributions.power_sum, ("x", "coefficients", "exponents")),
    "legacy_exp_poly_dist": (Distributions.exponential_polynomial, ("x", "coefficients")),
    "relativistic_breit_wigner_dist": (Distributions.relativistic_breit_wigner, ("mass", "channels")),
    "mixture_dist": (Distributions.mixture, _MIXTURE_KEYS),
    "mixture_model": (Distributions.mixture, _MIXTURE_KEYS),
    "product_dist": (Distributions.product, ("factors", "x")),
    "efficiency_product_pdf_dist": (Distributions.efficiency_product, ("pdf", "eff")),
    "weighted_sum_dist": (Distributions.weighted_sum, ("samples", "coefficients", "extended")),
    "rate_density_dist": (Distributions.rate_density, ("x", "density")),
    "rate_extended_dist": (Distributions.rate_extended, ("dist", "rate")),
    "bincounts_density_dist": (Distributions.rate_density, ("x", "density", "axes")),
    "bincounts_extended_dist": (Distributions.rate_extended, ("dist", "rate", "axes")),
    "projected_dist": (Distributions.projection, ("input_pdf", "observables")),
    "binsampling_dist": (Distributions.bin_sampling, ("pdf", "observable", "epsilon")),
    "fft_conv_pdf": (Distributions.convolution, ("conv_var", "pdf1", "pdf2", "ipOrder")),
    "gauss_model_function": (Distributions.gaussian_resolution, ("x", "mean", "sigma")),
    "decay_dist": (Distributions.decay, ("t", "tau", "resolutionModel", "decayType")),
}
