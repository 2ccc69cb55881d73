"""What the writers of XML and HS3 share: ROOT's rules for names and gammas."""

import re
from collections.abc import Iterator

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.losses import Losses
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.modifiers import NormFactor, StatError
from templfit.model.parameters import ParameterSet

# In XML, a lumi on only some samples is written as this function of this systematic.
LUMI_VALUE = "lumi_value"
LUMI_PULL = "lumi_pull"

_USABLE_NAME = re.compile(r"[\w.-]+", re.ASCII)
_RESERVED_NAME = re.compile(rf"Lumi|nominalLumi|{LUMI_VALUE}|nom_.*|obs_[xyz]_.*|gamma_.*_bin_[\d_]+")


def check_root_names(model: DeclaredModel, losses: Losses) -> None:
    for name in dict.fromkeys(_all_names(model)):
        if not _USABLE_NAME.fullmatch(name):
            losses.impossible("this name, which ROOT cannot use; rename it", repr(name))
    staterror_stems = {f"stat_{channel.name}" for channel in model.channels}
    for item in model.declared.sets.values():
        if _is_taken(item, model, staterror_stems):
            losses.impossible("this name, which ROOT gives to something else; rename it", repr(item.name))


def _all_names(model: DeclaredModel) -> Iterator[str]:
    for channel in model.channels:
        yield channel.name
        yield from (sample.name for sample in channel.samples)
    yield from model.declared.sets


def _is_taken(item: ParameterSet, model: DeclaredModel, staterror_stems: set[str]) -> bool:
    name = item.name
    if name == LUMI_PULL:
        return True
    if item.types == (NormFactor.kind,):  # Only these keep their names in ROOT.
        is_an_alpha = name.startswith("alpha_") and name.removeprefix("alpha_") in model.declared.sets
        return is_an_alpha or bool(_RESERVED_NAME.fullmatch(name))
    if item.per_bin and item.types != (StatError.kind,):
        return name in staterror_stems
    return False


def channel_edges(channel: Channel) -> list[Array]:
    """Of each axis. Without axes, the bins are numbered."""
    if not channel.axes:
        return [np.arange(channel.bins + 1.0)]
    return [np.array(axis.edges, float) for axis in channel.axes]


def channel_staterror(channel: Channel) -> str | None:
    """The name of the one staterror that ROOT allows a channel. Further ones must be written as shared ShapeSys."""
    names = (modifier.name for sample in channel.samples for modifier in sample.of_kind(StatError))
    return next(names, None)


def gamma_stem(item: ParameterSet, channel: Channel, is_staterror: bool) -> str:
    """What ROOT's names for these gammas start with. Equal stems are shared."""
    if is_staterror:
        return f"stat_{channel.name}"
    if len(item.offsets) > 1:
        return f"{item.name}_{channel.name}"
    return item.name


def relative_widths(item: ParameterSet, channel: Channel) -> tuple[Array, slice]:
    """The widths of a channel's gammas, with 0 where one is fixed for want of an error; and their components."""
    first = item.offsets.get(channel.name, 0)
    components = slice(first, first + channel.bins)
    if item.constraint == "none":
        return np.zeros(channel.bins), components
    if item.constraint == "poisson":
        widths = np.array(item.factors[components]) ** -0.5
    else:
        widths = np.array(item.sigmas[components])
    has_no_error = np.array(item.fixed[components]) & (widths == 1)
    return np.where(has_no_error, 0.0, widths), components


def staterror_shares(item: ParameterSet, channel: Channel) -> Array:
    """The relative error to give every carrier, so that they add up to the width that the settings made."""
    carriers = [
        sample.nominal for sample in channel.samples if any(modifier.name == item.name for modifier in sample.others)
    ]
    widths, _ = relative_widths(item, channel)
    total_error = widths * np.abs(np.sum(carriers, axis=0))
    in_quadrature = np.sqrt(np.square(carriers).sum(axis=0))
    shares: Array = np.divide(total_error, in_quadrature, out=np.zeros(len(widths)), where=in_quadrature > 0)
    return shares


def centred(item: ParameterSet) -> bool:
    """Whether a gamma's constraint is one that ROOT has: Gaussian or Poisson around 1, or none."""
    if item.sigmas_low:
        return False
    if item.constraint == "gaussian":
        return bool(np.allclose(item.auxdata, 1.0, rtol=1e-12))
    if item.constraint == "poisson":
        return bool(np.allclose(item.auxdata, item.factors, rtol=1e-12))
    return item.constraint == "none"
