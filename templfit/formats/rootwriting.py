"""What the writers of XML and HS3 share: ROOT's rules for names and gammas."""

import re

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.losses import Losses
from templfit.model.channels import Channel
from templfit.model.parameters import ParameterSet
from templfit.workspace.workspace import Workspace


def relative_widths(item: ParameterSet, channel: Channel) -> tuple[Array, slice]:
    """The widths of a channel's gammas, with 0 where one is fixed for want of an error; and their components."""
    part = slice(first := item.offsets.get(channel.name, 0), first + channel.bins)
    if item.constraint == "none":
        return np.zeros(channel.bins), part
    widths = np.array(item.factors[part]) ** -0.5 if item.constraint == "poisson" else np.array(item.sigmas[part])
    return np.where(np.array(item.fixed[part]) & (widths == 1), 0.0, widths), part


def check_root_names(workspace: Workspace, losses: Losses) -> None:
    names = [name for channel in workspace.channels for name in (channel.name, *(s.name for s in channel.samples))]
    for name in dict.fromkeys([*names, *workspace.declared.sets]):
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            losses.impossible("this name, which ROOT cannot use; rename it", repr(name))
    sets = workspace.declared.sets
    for name, item in sets.items():
        reserved = re.fullmatch(r"Lumi|nominalLumi|lumi_value|nom_.*|obs_[xyz]_.*|gamma_.*_bin_[\d_]+", name)
        taken = item.types == ("normfactor",) and (reserved or (name.startswith("alpha_") and name[6:] in sets))
        if (
            taken
            or name == "lumi_pull"
            or (
                item.per_bin and name in (f"stat_{c.name}" for c in workspace.channels) and item.types != ("staterror",)
            )
        ):
            losses.impossible("this name, which ROOT gives to something else; rename it", repr(name))


def channel_edges(channel: Channel) -> list[Array]:
    return [np.array(axis["edges"], float) for axis in channel.spec.get("axes", [{"edges": range(channel.bins + 1)}])]


def channel_staterror(channel: Channel) -> str | None:
    """The name of the one staterror that ROOT allows a channel. Further ones must be written as shared ShapeSys."""
    return next(
        (spec["name"] for sample in channel.samples for spec in sample.other_specs if spec["type"] == "staterror"), None
    )


def gamma_stem(item: ParameterSet, channel: Channel, is_staterror: bool) -> str:
    """What ROOT's names for these gammas start with. Equal stems are shared."""
    return (
        f"stat_{channel.name}"
        if is_staterror
        else f"{item.name}_{channel.name}"
        if len(item.offsets) > 1
        else item.name
    )


def staterror_shares(item: ParameterSet, channel: Channel) -> Array:
    """The relative error to give every carrier, so that they add up to the width that the settings made."""
    carriers = [
        sample.nominal for sample in channel.samples if any(spec["name"] == item.name for spec in sample.other_specs)
    ]
    spread, widths = np.sqrt(np.square(carriers).sum(axis=0)), relative_widths(item, channel)[0]
    shares: Array = np.divide(widths * np.abs(np.sum(carriers, axis=0)), spread, out=0 * widths, where=spread > 0)
    return shares


def centred(item: ParameterSet) -> bool:
    """Whether a gamma's constraint is one that ROOT has: Gaussian or Poisson, around 1."""
    wanted = {"gaussian": [1.0] * item.size, "poisson": item.factors, "none": item.auxdata}.get(item.constraint)
    return wanted is not None and not item.sigmas_low and bool(np.allclose(item.auxdata, wanted, rtol=1e-12))
