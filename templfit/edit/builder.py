"""From histograms to a declared model."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager

import numpy as np

from templfit.base.arguments import check_methods
from templfit.base.arrays import Array
from templfit.base.errors import Findings, InputError, announce, choose, located
from templfit.base.kinds import Count
from templfit.edit.drafts import ChannelDraft, SampleDraft, as_numbers
from templfit.edit.editing import matching, names_of
from templfit.edit.histograms import OVERFLOWS, HistogramLike, Rebin, smoothed
from templfit.model.declaration import TEMPLFIT_VERSION, Declaration
from templfit.model.declared_model import DeclaredModel
from templfit.model.measurements import Config, Measurement, Setting
from templfit.model.modifiers import HistoSys, Modifier, NormFactor, NormSys, StatError
from templfit.model.modifiers.histosys import HistoSysData
from templfit.model.modifiers.modifier import KINDS
from templfit.model.modifiers.normsys import NormSysData
from templfit.model.single_parts import decode_part


@check_methods
class Builder:
    """Collects channels, samples and systematics. ``templfit.Builder`` is this, with a workspace as its product."""

    def __init__(
        self, *, poi: str | Sequence[str] = "mu", overflow: str | None = None, source: str = "the builder"
    ) -> None:
        self._poi = poi if isinstance(poi, str) else tuple(poi)
        self._overflow = choose("overflow", overflow, OVERFLOWS) if overflow else None
        self._source = source
        self._channels: dict[str, ChannelDraft] = {}
        self._settings: list[Setting] = []
        self._findings = Findings(source)

    def add_channel(
        self,
        name: str,
        data: HistogramLike | None = None,
        *,
        rebin: Rebin = None,
        overflow: str | None = None,
        label: str = "",
        axis_label: str = "",
        unit: str = "",
    ) -> None:
        """``rebin`` is a factor or a list of edges. Without ``data``, the sum of the samples stands in."""
        with self._at(name):
            if name in self._channels:
                raise InputError("it was added before")
            overflow = choose("overflow", overflow, OVERFLOWS) if overflow else self._overflow
            channel = ChannelDraft(name, rebin, overflow, label, axis_label, unit)
            if data is not None:
                channel.counts = channel.template(data)
            self._channels[name] = channel

    def add_sample(
        self,
        channel: str,
        name: str,
        histogram: HistogramLike,
        *,
        normfactors: Iterable[str] = (),
        mc_stats: bool = True,
        variances: HistogramLike | None = None,
        label: str = "",
        group: str = "",
    ) -> None:
        """With ``mc_stats``, the variances enter the channel's staterror: one gamma for each bin."""
        with self._at(channel, name):
            draft = self._channel(channel)
            if name in draft.samples:
                raise InputError("it was added before")
            admitted = draft.admit(histogram)
            sample = SampleDraft(name, draft.contents(admitted), label, group)
            sample.modifiers += [NormFactor(name=factor, data=None) for factor in normfactors]
            known = draft.variances(admitted) if variances is None else draft.template(variances)
            if mc_stats and known is not None:
                errors = as_numbers(np.sqrt(np.abs(known)))
                sample.modifiers.append(StatError(name=f"staterror_{channel}", data=errors))
            elif mc_stats and admitted.edges:  # Plain yields are not expected to have any.
                oddity = "a histogram has no variances, so no MC statistics; pass variances="
                self._findings.oddity(oddity, _place(channel, name))
            draft.samples[name] = sample

    def add_modifier(
        self,
        name: str,
        kind: str,
        data: object = None,
        *,
        channels: Iterable[str] = "*",
        samples: Iterable[str] = "*",
        **keys: object,
    ) -> None:
        """Any modifier of the JSON format, on the samples added so far that match the names or patterns."""
        place = f"{self._source}: modifier {name!r}"
        with located(place):
            modifier_class = KINDS[choose("type", kind, KINDS)]
        modifier = decode_part({"name": name, "type": kind, "data": data, **keys}, modifier_class, place)
        for sample in self._matching(channels, samples):
            sample.modifiers.append(modifier)

    def add_normsys(
        self,
        name: str,
        hi: float,
        lo: float | None = None,
        *,
        channels: Iterable[str] = "*",
        samples: Iterable[str] = "*",
        **keys: object,
    ) -> None:
        """Factors at +1 and -1 sigma; ``lo`` is 1 / ``hi`` unless given. The rest is as in ``add_modifier``."""
        if lo is None and hi:
            lo = 1 / hi
        self.add_modifier(name, NormSys.kind, {"hi": hi, "lo": lo}, channels=channels, samples=samples, **keys)

    def add_variation(
        self,
        channel: str,
        sample: str,
        name: str,
        up: HistogramLike,
        down: HistogramLike | None = None,
        *,
        symmetrise: bool = False,
        smooth: Count = 0,
        split: bool = True,
    ) -> None:
        """Templates at +1 and -1 sigma.

        ``symmetrise`` takes half their difference, or mirrors ``up`` if there is no ``down``. ``smooth`` is a number
        of passes. ``split`` makes a normsys of the yield effect and a histosys of the rest, sharing one parameter.
        """
        with self._at(channel, sample, name):
            draft = self._channel(channel)
            target = draft.samples[choose("sample", sample, draft.samples)]
            if down is None and not symmetrise:
                raise InputError("there is no down template; give one, or set symmetrise to mirror the up template")
            if smooth and len(draft.shape) > 1:
                raise InputError("only a histogram with one axis can be smoothed")
            nominal = target.nominal
            hi = draft.template(up)
            lo = 2 * nominal - hi if down is None else draft.template(down)
        hi = smoothed(hi, nominal, smooth)
        lo = smoothed(lo, nominal, smooth)
        if symmetrise:
            shift = (hi - lo) / 2
            hi = nominal + shift
            lo = nominal - shift
        keeps_sign = hi.sum() * nominal.sum() > 0 and lo.sum() * nominal.sum() > 0
        if split and keeps_sign:
            target.modifiers += _yield_and_shape(name, nominal, hi, lo)
            return
        if split:
            oddity = "a variation or its nominal sums to 0 or less, so it is not split"
            self._findings.oddity(oddity, _place(channel, sample, name))
        target.modifiers.append(_histosys(name, hi, lo))

    def set_parameter(self, name: str, **setting: object) -> None:
        """An entry of the measurement's parameters, such as ``bounds=[[0, 50]]`` or ``fixed=True``."""
        self._settings.append(decode_part({"name": name, **setting}, Setting, f"{self._source}: parameter {name!r}"))

    def declared_model(self) -> DeclaredModel:
        drafts = self._channels.values()
        config = Config(poi=self._poi, parameters=tuple(self._settings))
        declaration = Declaration(
            channels=tuple(draft.finished() for draft in drafts),
            observations=tuple(draft.observation() for draft in drafts),
            measurements=(Measurement(name="measurement", config=config),),
            version=TEMPLFIT_VERSION,
        )
        without_data = Findings(self._source)
        for draft in drafts:
            if draft.counts is None:
                without_data.oddity("a channel has no data, so the sum of its samples stands in", repr(draft.name))
        built = DeclaredModel.from_parts(declaration, self._source)
        built = built.with_warnings(self._findings.warnings() + without_data.warnings())
        announce(built.warnings)
        return built

    def _at(self, *names: str) -> AbstractContextManager[None]:
        return located(f"{self._source}: {_place(*names)}")

    def _channel(self, name: str) -> ChannelDraft:
        return self._channels[choose("channel", name, self._channels)]

    def _matching(self, channels: Iterable[str], samples: Iterable[str]) -> list[SampleDraft]:
        channel_names = matching(channels, self._channels, "channel", self._source)
        candidates = [sample for name in sorted(channel_names) for sample in self._channels[name].samples.values()]
        sample_names = matching(samples, names_of(candidates), "sample", self._source)
        return [sample for sample in candidates if sample.name in sample_names]


def _place(*names: str) -> str:
    """From the names of a channel, a sample and a variation, as far as they are given."""
    return ", ".join(f"{what} {name!r}" for what, name in zip(("channel", "sample", "variation"), names, strict=False))


def _histosys(name: str, hi: Array, lo: Array) -> HistoSys:
    return HistoSys(name=name, data=HistoSysData(hi_data=as_numbers(hi), lo_data=as_numbers(lo)))


def _yield_and_shape(name: str, nominal: Array, hi: Array, lo: Array) -> list[Modifier]:
    factors = NormSysData(hi=float(hi.sum() / nominal.sum()), lo=float(lo.sum() / nominal.sum()))
    on_yield = NormSys(name=name, data=factors)
    if len(nominal) == 1:
        return [on_yield]  # One bin has no shape.
    return [on_yield, _histosys(name, hi / factors.hi, lo / factors.lo)]
