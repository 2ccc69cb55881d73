"""A workspace reduced to HistFactory's seven modifiers, which is what pyhf JSON, XML and HS3 have in common."""

import math

import numpy as np

from templfit.base.errors import InputError
from templfit.base.jsontext import Document, private_copy
from templfit.formats.losses import Losses, finite_range
from templfit.model.channels import Channel
from templfit.model.declaration import PYHF_VERSION
from templfit.model.declared_model import DeclaredModel
from templfit.model.parameters import ParameterSet
from templfit.model.samples import Sample

_DEFAULT_CONSTRAINTS = {"normfactor": "none", "shapefactor": "none", "shapesys": "poisson"}
_GAMMA_FLOOR = 1e-10
_DEFAULT_RANGES = {
    "normfactor": (0.0, 10.0),
    "shapefactor": (0.0, 10.0),
    "normsys": (-5.0, 5.0),
    "histosys": (-5.0, 5.0),
    "staterror": (_GAMMA_FLOOR, 10.0),
    "shapesys": (_GAMMA_FLOOR, 10.0),
}


def plain_workspace(workspace: DeclaredModel, losses: Losses) -> DeclaredModel:
    """Keeps the bin edges and the chosen measurement's settings. Floors are dropped."""
    if others := _other_measurements(workspace):
        losses.minor("only the chosen measurement is written, without", ", ".join(others))
    return _plain_workspace(workspace, losses)


def _other_measurements(workspace: DeclaredModel) -> list[str]:
    return [item["name"] for item in workspace.document["measurements"] if item["name"] != workspace.measurement]


def _plain_workspace(workspace: DeclaredModel, losses: Losses) -> DeclaredModel:
    for item in workspace.document.get("formulas", []):
        losses.impossible("formulas", repr(item["name"]))
    losses.correlations(workspace.declared.blocks)
    losses.flat_priors(workspace.declared.sets.values())
    channels = [_plain_channel(channel, losses) for channel in workspace.channels]
    kinds = ("free", "mcstat", "morph")
    settings = [
        setting
        for setting in workspace.config["parameters"]
        if (item := workspace.declared.sets.get(setting["name"])) is None or item.types[0] not in kinds
    ]
    measurement = {"name": workspace.measurement, "config": {"poi": workspace.config["poi"], "parameters": settings}}
    observations = [
        {"name": channel.name, "data": workspace.observations[channel.name].counts.tolist()}
        for channel in workspace.channels
    ]
    return workspace.derive(
        {"channels": channels, "observations": observations, "measurements": [measurement], "version": PYHF_VERSION}
    )


def _plain_channel(channel: Channel, losses: Losses) -> Document:
    place = f"channel {channel.name!r}"
    if channel.masked_bins.any() or channel.spec.get("floor", 0) > 1e-6:
        losses.impossible("masked bins or a raised floor", place)
    samples = [_plain_sample(channel, sample, losses) for sample in channel.samples]
    if channel.spec.get("auto_mc_stats", {}).get("threshold", -1) >= 0:
        losses.changes("autoMCStats becomes a staterror", place)
        for sample, plain in zip(channel.samples, samples, strict=True):
            if "errors" in sample.spec:
                plain["modifiers"].append(
                    {"name": f"staterror_{channel.name}", "type": "staterror", "data": sample.spec["errors"]}
                )
    return {
        "name": channel.name,
        "samples": samples,
        **({"axes": channel.spec["axes"]} if "axes" in channel.spec else {}),
    }


def _plain_sample(channel: Channel, sample: Sample, losses: Losses) -> Document:
    spec, shapes, place = sample.spec, sample.shapes, channel.place(sample)
    nominal = np.maximum(sample.nominal, spec.get("floor", -np.inf))
    stretch = spec["total"] / nominal.sum() if "total" in spec else 1.0
    modifiers = []
    for modifier in sample.other_specs:
        if modifier["type"] in ("formula", "morph"):
            losses.impossible(f"a {modifier['type']} modifier", channel.place(sample, modifier["name"]))
        else:
            modifiers.append(modifier)
    for modifier in sample.specs("normsys"):
        if modifier.get("interpolation", "polyexp") != "polyexp":
            losses.changes("normsys has HistFactory's interpolation", channel.place(sample, modifier["name"]))
        modifiers.append(
            {"name": modifier["name"], "type": "normsys", "data": {k: max(v, 0) for k, v in modifier["data"].items()}}
        )
    for modifier, *templates in zip(sample.specs("histosys"), shapes.hi, shapes.lo, strict=False):
        scale, shifts = modifier.get("scale", 1), [template - sample.nominal for template in templates]
        standard = modifier.get("interpolation", "polylinear") == "polylinear" and modifier.get("smoothing", 1) == scale
        renormalised = "total" in spec and not modifier.get("shape_only")
        if not standard or renormalised or spec.get("morphing") == "log" or (nominal > sample.nominal + 1e-6).any():
            losses.changes("histosys has HistFactory's interpolation", channel.place(sample, modifier["name"]))
        untouched = scale == stretch == 1 and np.array_equal(nominal, sample.nominal)
        hi, lo = templates if untouched else (stretch * (nominal + scale * shift) for shift in shifts)
        modifiers.append(
            {"name": modifier["name"], "type": "histosys", "data": {"hi_data": hi.tolist(), "lo_data": lo.tolist()}}
        )
    if spec.get("floor", 0) > 1e-6 * max(1, nominal.sum()) and shapes.names:
        losses.changes("the floor of a morphed template is dropped", place)
    return {"name": sample.name, "data": (nominal * stretch).tolist(), "modifiers": modifiers}


def note_floors(workspace: DeclaredModel, losses: Losses, target_has_them: bool) -> None:
    """ROOT raises a sample with a histosys to at least 0; pyhf does not."""
    for channel in workspace.channels:
        for sample in channel.samples:
            if sample.shapes.names and ("floor" in sample.spec) != target_has_them:
                report = losses.changes if target_has_them and sample.nominal.min() < 0 else losses.minor
                report(
                    f"a morphed template {'is floored at 0' if target_has_them else 'has no floor'}",
                    channel.place(sample),
                )


def has_unit_gaussian(item: ParameterSet) -> bool:
    return item.constraint == "gaussian" and item.sigmas == (1,) and not item.sigmas_low


def pyhf_document(workspace: DeclaredModel, losses: Losses) -> Document:
    if (document := workspace.to_dict())["version"] == PYHF_VERSION:
        return document
    note_floors(workspace, losses, False)
    if any({"axes", "label"} & channel.spec.keys() for channel in workspace.channels) or "groups" in document:
        losses.minor("bin edges, labels and groups are dropped", "the workspace")
    plain = _plain_workspace(workspace, losses)
    document = plain.to_dict()
    for channel in document["channels"]:
        channel.pop("axes", None)
    # The chosen measurement comes first, which makes it the default.
    measurements = [_pyhf_measurement(plain, losses)]
    for name in _other_measurements(workspace):
        try:
            measurements.append(_further_pyhf_measurement(workspace, name, losses))
        except InputError as reasons:
            losses.minor("a measurement is left out", str(reasons))
    written: Document = private_copy({**document, "measurements": measurements, "version": PYHF_VERSION})
    return written


def _further_pyhf_measurement(workspace: DeclaredModel, name: str, losses: Losses) -> Document:
    """Its losses are settled by themselves, so that it cannot stop the conversion of the chosen one."""
    separate = Losses(f"{losses.source}, measurement {name!r}", losses.target, losses.lossy)
    other = DeclaredModel.from_parts(workspace.declaration, separate.source, name, [workspace])
    measurement = _pyhf_measurement(_plain_workspace(other, separate), separate)
    separate.settle()
    return measurement


def _pyhf_measurement(plain: DeclaredModel, losses: Losses) -> Document:
    if len(plain.pois) > 1:
        losses.minor("only the first POI is named", ", ".join(plain.pois))
    sets = plain.declared.sets
    settings = [
        _pyhf_setting(sets[setting["name"]], setting, losses)
        for setting in plain.config["parameters"]
        if setting["name"] in sets
    ]
    return {"name": plain.measurement, "config": {"poi": next(iter(plain.pois), ""), "parameters": settings}}


def _pyhf_bounds(item: ParameterSet) -> list[list[float]] | None:
    """None if pyhf's default range says the same, so that a range which is not stated stays so."""
    if item.types == ("lumi",):
        # pyhf has no default here. HistFactory's, at ten times the luminosity, is far enough to stand for none.
        if item.open_above and item.inits[0] < item.high[0] < math.inf:
            return [[finite_range(item)[0], item.high[0]]]
        return [list(finite_range(item))]
    low, high = _DEFAULT_RANGES[item.types[0]]
    if low < 0:
        same_below = item.open_below
    else:
        same_below = not item.open_below and all(0 <= bound <= _GAMMA_FLOOR for bound in item.low)
    starts_inside = all(low <= start <= high for start in item.inits)  # or pyhf refuses to fit
    if same_below and item.open_above and starts_inside:
        return None
    return [list(finite_range(item, component)) for component in range(item.size)]


def _pyhf_setting(item: ParameterSet, given: Document, losses: Losses) -> Document:
    kind, place = item.types[0], f"parameter {item.name!r}"
    usual = _DEFAULT_CONSTRAINTS.get(kind, "gaussian")
    setting: Document = {"name": item.name, "inits": item.inits}
    if bounds := _pyhf_bounds(item):
        setting["bounds"] = bounds
    if all(item.fixed):
        setting["fixed"] = True
    elif any(fixed and sigma != 1 for fixed, sigma in zip(item.fixed, item.sigmas or [0.0] * item.size, strict=True)):
        losses.changes("single bins cannot be fixed, so they are free", place)
    if kind == "lumi":
        setting.update(auxdata=item.auxdata or item.inits, sigmas=item.sigmas if any(item.sigmas) else [1.0])
    if all(item.fixed):
        return setting
    if item.constraint != usual or item.sigmas_low or (kind in ("normsys", "histosys") and not has_unit_gaussian(item)):
        if usual == "none":
            losses.impossible(f"a constraint on a {kind}", place)
        losses.changes(f"a {kind} has pyhf's own constraint ({usual})", place)
        return (
            {**setting, "bounds": [[max(low, _GAMMA_FLOOR), high] for low, high in setting["bounds"]]}
            if item.per_bin and "bounds" in setting
            else setting
        )
    keys = {"staterror": ("auxdata", "sigmas"), "shapesys": ("auxdata", "factors")}.get(kind, ("auxdata",))
    return {
        **setting,
        **{
            key: getattr(item, key)
            for key in keys
            if given.keys() & {"auxdata", "sigmas", "factors"} and usual != "none"
        },
    }
