"""Seeded random workspaces, for the tests and the optimiser comparison."""

import copy

import numpy as np

SCHEMES = ["linear", "exponential", "quadratic", "polylinear", "polyexp", "polyratio", "smoothlog"]


def modifier(name, kind, data=None, **keys):
    return {"name": name, "type": kind, "data": data, **keys}


def normsys(name, hi, lo, **keys):
    return modifier(name, "normsys", {"hi": float(hi), "lo": float(lo)}, **keys)


def histosys(name, hi, lo, **keys):
    return modifier(name, "histosys", {"hi_data": list(map(float, hi)), "lo_data": list(map(float, lo))}, **keys)


def sample(name, data, *modifiers, **keys):
    return {"name": name, "data": list(map(float, data)), "modifiers": list(modifiers), **keys}


def workspace(channels, settings=(), poi="mu", **keys):
    """``channels`` maps a name to (counts, samples...)."""
    return {
        "channels": [{"name": name, "samples": list(rest)} for name, (_, *rest) in channels.items()],
        "observations": [{"name": name, "data": list(map(float, counts))} for name, (counts, *_) in channels.items()],
        "measurements": [{"name": "main", "config": {"poi": poi, "parameters": list(settings)}}],
        "version": "1.0.0",
        **keys,
    }


def histfactory(seed, awkward=False, channels=None):
    """A pyhf workspace with every modifier type. ``awkward`` adds what makes fits hard."""
    rng = np.random.default_rng(seed)

    def odd(chance):
        return awkward and rng.random() < chance

    def sides(size):
        up = rng.normal(0, rng.choice([0.3, 1.0]) if odd(0.25) else 0.08, size)
        down = up if odd(0.12) else up * rng.uniform(0, 1) if odd(0.12) else -up * rng.uniform(0.5, 1.5, size)
        return np.exp(up), np.exp(down)

    made = {}
    for c in range(channels or rng.integers(1, 4)):
        bins, scale = int(rng.integers(1, 5)), 10 ** (rng.uniform(-3, 7) if odd(0.25) else rng.uniform(0.7, 2.5))
        samples, total = [sample("signal", rng.uniform(0.2, 2, bins) * scale**0.5, modifier("mu", "normfactor"))], 0
        for s in range(rng.integers(1, 4)):
            nominal = rng.uniform(0.3, 2, bins) * scale * (rng.random(bins) > 0.3 if s and odd(0.3) else 1)
            modifiers = []
            for name in [*rng.choice(["jes", "jer", "pdf", "btag"], 2, replace=False), f"own_{c}"]:
                if rng.random() < 0.6:
                    modifiers.append(normsys(str(name), *(side[0] for side in sides(1))))
                if rng.random() < 0.5:
                    hi, lo = sides(bins)
                    modifiers.append(histosys(str(name), nominal * hi, nominal * (2 - hi if odd(0.2) else lo)))
            for name, kind, chance in ((f"stat_{c}", "staterror", 0.6), (f"shape_{c}_{s}", "shapesys", 0.3)):
                if rng.random() < chance:
                    size = 10 ** rng.uniform(-6, 0.2) if odd(0.3) else rng.uniform(0.02, 0.2, bins)
                    modifiers.append(modifier(name, kind, (nominal * size).tolist()))
            modifiers += [modifier("lumi", "lumi")] * (rng.random() < 0.4)
            modifiers += [modifier("norm", "normfactor")] * (s == 0 and c > 0 and rng.random() < 0.5)
            modifiers += [modifier(f"free_{bins}", "shapefactor")] * (s == 0 and rng.random() < 0.15)
            samples.append(sample(f"background_{s}", nominal, *modifiers))
            total = total + nominal
        truth = total * (rng.uniform(0.4, 2, bins) if odd(0.3) else 1) + rng.uniform(0, 2) * np.array(
            samples[0]["data"]
        )
        made[f"channel_{c}"] = (truth if odd(0.1) else rng.poisson(truth) * (not odd(0.08)), *samples)
    return workspace(
        made, [{"name": "lumi", "auxdata": [1.0], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.7, 1.3]]}]
    )


def extended(seed, channels=None):
    """A workspace with templfit's extensions sprinkled over it."""
    rng, document = np.random.default_rng([seed, 1]), histfactory(seed, channels=channels)
    config = document["measurements"][0]["config"]
    shared = [
        m["name"] for c in document["channels"] for m in c["samples"][1]["modifiers"] if m["type"] == "shapefactor"
    ]
    for channel in document["channels"]:
        bins = len(channel["samples"][0]["data"])
        like_a_card = rng.random() < 0.5 and shared.count(f"free_{bins}") < 2
        for item in channel["samples"]:
            _extend_sample(rng, item, like_a_card)
        if like_a_card and rng.random() < 0.7:
            channel.update(floor=1e-9, auto_mc_stats={"threshold": int(rng.choice([0, 10, 60]))})
    document["channels"][0]["samples"][0]["modifiers"] += [
        modifier("coupling", "formula", "ratio^2 / (1 + 0.1*tanh(rate)) + 0.01*mu"),
        *(modifier(name, "normfactor") for name in ("split", "rate", "count", "spread", "ratio")),
    ]
    document["formulas"] = [{"name": "ratio", "expression": "sqrt(split * exp(a - b))"}]
    config["parameters"] += [
        {"name": "split", "constraint": "gaussian", "auxdata": [1.1], "sigmas": [0.2], "sigmas_low": [0.1]},
        {"name": "rate", "constraint": "gamma", "sigmas": [0.2]},
        {"name": "count", "constraint": "poisson", "factors": [12.0], "auxdata": [14.0]},
        {"name": "spread", "constraint": "lognormal", "sigmas": [0.3]},
        *({"name": name, "constraint": "gaussian", "inits": [0.1], "sigmas": [0.15]} for name in "ab"),
    ]
    config["correlations"] = [{"parameters": ["a", "b"], "correlation": 0.4}]
    return document


def _extend_sample(rng, item, like_a_card):
    nominal = np.array(item["data"])
    for spec in item["modifiers"]:
        if spec["type"] == "normsys" or (spec["type"] == "histosys" and not like_a_card):
            spec["interpolation"] = str(rng.choice(SCHEMES))
        elif spec["type"] == "histosys":
            spec.update(scale=float(rng.choice([1, 0.5])), smoothing=float(rng.choice([1, 0.5])))
            spec["shape_only"] = bool(rng.random() < 0.5)
    if like_a_card:
        item["errors"] = (nominal * rng.uniform(0.05, 1.2, len(nominal))).tolist()
        item.update({"morphing": "log"} if rng.random() < 0.4 else {})
        item.update({"floor": float(np.quantile(nominal, 0.2) * 0.99)} if rng.random() < 0.5 else {})
        item.update({"total": float(nominal.sum() * 1.1)} if rng.random() < 0.6 else {})
    elif rng.random() < 0.3:
        item["modifiers"].append(modifier("eft", "formula", [f"1 + {k}*a + {k + 1}*a*b" for k in range(len(nominal))]))
    elif rng.random() < 0.4:
        templates = (nominal * rng.uniform(0.7, 1.3, (4, len(nominal)))).tolist()
        data = {"points": [110, 120, 125, 140], "templates": templates}
        item["modifiers"].append(modifier("mass", "morph", data, interpolation=str(rng.choice(["linear", "cubic"]))))


def rescaled(item, yields):
    """The JSON of a sample with other yields. Its variations and errors keep their relative size, bin by bin."""
    old = np.array(item["data"], float)
    ratios = np.array([new / before if before else 1.0 for before, new in zip(old, yields, strict=True)])

    def moved(template):
        return (yields + (np.array(template) - old) * ratios).tolist()

    item = copy.deepcopy(item)
    item["data"] = list(map(float, yields))
    if "errors" in item:
        item["errors"] = (item["errors"] * np.abs(ratios)).tolist()
    if "total" in item:
        floor = item.get("floor", -np.inf)
        item["total"] *= float(np.maximum(yields, floor).sum() / np.maximum(old, floor).sum())
    for spec in item["modifiers"]:
        if spec["type"] in ("staterror", "shapesys"):
            spec["data"] = (spec["data"] * np.abs(ratios)).tolist()
        elif spec["type"] == "morph":
            spec["data"]["templates"] = list(map(moved, spec["data"]["templates"]))
        elif spec["type"] == "histosys":
            keeps_sum = spec.pop("shape_only", False)
            for side, template in spec["data"].items():
                spec["data"][side] = moved(np.array(template) * (old.sum() / sum(template) if keeps_sum else 1))
    return item
