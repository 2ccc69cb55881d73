"""A pyhf model with every kind of modifier, whose orders of channels and parameters differ from ours."""

import pyhf

from validation.random_models import modifier, sample

COUNTS = {"signal": [66.0, 49.0], "control": [215.0, 170.0], "aside": [31.0]}


def spec():
    lumi = modifier("lumi", "lumi")
    rate = modifier("jes", "normsys", {"hi": 1.15, "lo": 0.92})
    shape = modifier("jes", "histosys", {"hi_data": [55, 41], "lo_data": [48, 37]})
    free = modifier("free", "shapefactor")
    signal = [
        sample("s", [9, 5], modifier("mu", "normfactor"), lumi),
        sample("b", [50, 40], rate, shape, modifier("stat", "staterror", [3, 0]), lumi),
        sample("fakes", [5, 4], free),
    ]
    control = [
        sample("b", [100, 90], modifier("mc", "shapesys", [8, 5]), modifier("xs", "normsys", {"hi": 1.1, "lo": 0.8})),
        sample("fakes", [100, 70], free),
    ]
    aside = [sample("b", [28], rate, modifier("astat", "staterror", [2]))]
    channels = {"signal": signal, "control": control, "aside": aside}
    setting = {"name": "lumi", "auxdata": [1.02], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.5, 1.5]]}
    return {
        "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
        "parameters": [setting],
    }


def rich(**options):
    """The flat data, and the model."""
    model = pyhf.Model(spec(), validate=False, **{"poi_name": "mu"} | options)
    return [count for name in model.config.channels for count in COUNTS[name]] + model.config.auxdata, model


def single(samples, **options):
    return pyhf.Model({"channels": [{"name": "sr", "samples": samples}]}, validate=False, poi_name="mu", **options)


def codes(normsys=None, histosys=None):
    chosen = {"normsys": normsys, "histosys": histosys}
    return {"modifier_settings": {kind: {"interpcode": code} for kind, code in chosen.items() if code}}


CONVENTIONS = [
    {},
    codes("code1", "code0"),
    codes("code4", "code2"),
    codes(normsys="code4"),
    {"clip_bin_data": 33.0},
    {"clip_sample_data": 0.0},
]
