"""From histograms to a declared model."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from templfit.base.arguments import check_methods
from templfit.base.errors import Findings, InputError, announce, choose, located
from templfit.base.kinds import Count
from templfit.base.lists import as_list
from templfit.base.tables import significant
from templfit.edit.auto_binning import BinDemands, merge_bins
from templfit.edit.drafts import ChannelDraft, Contents, SampleDraft, as_numbers
from templfit.edit.editing import matching, names_of
from templfit.edit.histograms import OVERFLOWS, HistogramLike, Rebin
from templfit.edit.small_effects import DroppedEffects, drop_small_effects
from templfit.edit.symmetrising import Symmetrise
from templfit.edit.variations import EnvelopeMethod, Keep, Treatment
from templfit.model.declaration import TEMPLFIT_VERSION, Declaration
from templfit.model.declared_model import DeclaredModel
from templfit.model.figures import Figures
from templfit.model.measurements import Config, Measurement, Setting
from templfit.model.modifiers import NormFactor, NormSys, StatError
from templfit.model.modifiers.modifier import KINDS
from templfit.model.single_parts import decode_part


@check_methods
class Builder:
    """Collects channels, samples and systematics. ``templfit.Builder`` is this, with a workspace as its product."""

    def __init__(
        self, *, poi: str | Sequence[str] = "mu", overflow: str | None = None, source: str = "the builder"
    ) -> None:
        self._poi = poi if isinstance(poi, str) else tuple(poi)
        self._pois = frozenset(as_list(poi))
        self._overflow = choose("overflow", overflow, OVERFLOWS) if overflow else None
        self._source = source
        self._channels: dict[str, ChannelDraft] = {}
        self._settings: list[Setting] = []
        self._figures: Figures | None = None
        self._groups: dict[str, list[str]] = {}
        self._emptied: set[str] = set()  # systematics of which an effect was dropped, and perhaps none is left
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
        validation: bool = False,
        blind_above: float | None = None,
    ) -> None:
        """``rebin`` is a factor or a list of edges. Without ``data``, the sum of the samples stands in.

        A ``validation`` region is predicted but not fitted. A bin in which S / (S + B) exceeds ``blind_above``, or
        which has no positive background, is blinded: only expected results include it, and the workspace holds the
        background in place of its data.
        """
        with self._at(name):
            if name in self._channels:
                raise InputError("it was added before")
            if blind_above is not None and not 0 <= blind_above < 1:
                raise InputError(f"blind_above is a signal fraction from 0 to below 1, not {blind_above:g}")
            overflow = choose("overflow", overflow, OVERFLOWS) if overflow else self._overflow
            channel = ChannelDraft(name, rebin, overflow, label, axis_label, unit, validation, blind_above)
            if data is not None:
                channel.take_data(data)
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
            nominal = draft.contents(admitted)
            known = draft.variances(admitted) if variances is None else draft.template(variances)
            sample = SampleDraft(name, nominal, known, label, group)
            sample.modifiers += [NormFactor(name=factor, data=None) for factor in normfactors]
            if mc_stats and known is not None:
                errors = as_numbers(np.sqrt(np.abs(known)))
                sample.modifiers.append(StatError(name=f"staterror_{channel}", data=errors))
            elif mc_stats and admitted.edges:  # Plain yields are not expected to have any.
                oddity = "a histogram has no variances, so no MC statistics; pass variances="
                self._findings.oddity(oddity, _place(channel, name))
            draft.samples[name] = sample

    def auto_rebin(self, channel: str, *, max_mc_error: float = math.inf, min_yield: float = 0) -> list[float]:
        """Merge bins until the background of each has at most that relative MC error, and at least that yield.

        Call it after the channel's samples are added and before their variations. Returns the new edges.
        """
        with self._at(channel):
            _refuse_negative(max_mc_error=max_mc_error, min_yield=min_yield)
            draft = self._channel(channel)
            if not merge_bins(draft, draft.backgrounds(self._pois), BinDemands(max_mc_error, min_yield)):
                self._findings.oddity("even as one bin, a channel has less background than asked for", repr(channel))
        return list(as_numbers(draft.final_edges()[0]))

    def add_modifier(
        self,
        name: str,
        kind: str,
        data: object = None,
        *,
        channels: Iterable[str] = "*",
        samples: Iterable[str] = "*",
        group: str = "",
        **keys: object,
    ) -> None:
        """Any modifier of the JSON format, on the samples added so far that match the names or patterns.

        Its parameter joins the ``group``, which impacts and breakdowns then know.
        """
        place = f"{self._source}: modifier {name!r}"
        with located(place):
            modifier_class = KINDS[choose("type", kind, KINDS)]
        modifier = decode_part({"name": name, "type": kind, "data": data, **keys}, modifier_class, place)
        for sample in self._matching(channels, samples):
            sample.modifiers.append(modifier)
        self._join(group, name)

    def add_normsys(
        self,
        name: str,
        hi: float,
        lo: float | None = None,
        *,
        channels: Iterable[str] = "*",
        samples: Iterable[str] = "*",
        group: str = "",
        **keys: object,
    ) -> None:
        """Factors at +1 and -1 sigma; ``lo`` is 1 / ``hi`` unless given. The rest is as in ``add_modifier``."""
        if lo is None and hi:
            lo = 1 / hi
        factors = {"hi": hi, "lo": lo}
        self.add_modifier(name, NormSys.kind, factors, channels=channels, samples=samples, group=group, **keys)

    def add_variation(
        self,
        channel: str,
        sample: str,
        name: str,
        up: HistogramLike,
        down: HistogramLike | None = None,
        *,
        symmetrise: Symmetrise = False,
        smooth: Count = 0,
        smooth_significance: float = 0,
        split: bool = True,
        keep: Keep = "both",
        reference: HistogramLike | None = None,
        group: str = "",
    ) -> None:
        """Templates at +1 and -1 sigma. The options act in this order:

        - With a ``reference``, the ratio of each template to it is carried over to the nominal.
        - Neighbouring bins share one ratio unless they differ by ``smooth_significance`` times their MC error.
        - ``smooth`` is a number of passes that average the ratio over neighbours.
        - ``keep`` may drop all but the "shape" or the "rate".
        - ``symmetrise=True`` takes the mean size of the two shifts, or mirrors ``up`` if there is no ``down``.
          "two_sided", "one_sided", "absolute_mean" and "maximum" are TRExFitter's ways, and "cabinetry" is cabinetry's.
        - ``split`` makes a normsys of the yield effect and a histosys of the rest, sharing one parameter.
        """
        with self._at(channel, sample, name):
            treatment = self._treatment(channel, sample, name, reference, smooth_significance, smooth, keep, split)
            draft = self._channel(channel)
            lower = None if down is None else draft.with_variances(down)
            draft.samples[sample].modifiers += treatment.of_pair(draft.with_variances(up), lower, symmetrise)
        self._join(group, name)

    def add_envelope(
        self,
        channel: str,
        sample: str,
        name: str,
        variations: Sequence[HistogramLike],
        *,
        method: EnvelopeMethod = "maximum",
        smooth: Count = 0,
        smooth_significance: float = 0,
        split: bool = True,
        keep: Keep = "both",
        reference: HistogramLike | None = None,
        group: str = "",
    ) -> None:
        """One systematic from several variations, each of which is first treated as in ``add_variation``.

        In each bin, "maximum" takes the highest and the lowest yield, "rms" the root mean square of the shifts,
        and "hessian" their sum in quadrature.
        """
        with self._at(channel, sample, name):
            treatment = self._treatment(channel, sample, name, reference, smooth_significance, smooth, keep, split)
            draft = self._channel(channel)
            members = [draft.with_variances(variation) for variation in variations]
            draft.samples[sample].modifiers += treatment.of_envelope(members, method)
        self._join(group, name)

    def prune(self, *, shape: float = 0, rate: float = 0) -> DroppedEffects:
        """Of the systematics added so far, drop the small parts from each sample, and return a table of them.

        A histosys goes if it changes every bin by less than the fraction ``shape``, and a normsys if it changes the
        yield by less than ``rate``.
        """
        with located(self._source):
            _refuse_negative(shape=shape, rate=rate)
        in_other_modifiers = {
            name
            for sample in self._samples()
            for modifier in sample.finished().others
            for name in modifier.parameter_names()
        }
        dropped = drop_small_effects(self._channels.values(), shape, rate, spared=self._pois | in_other_modifiers)
        self._emptied.update(row.systematic for row in dropped.rows)
        return dropped

    def set_parameter(self, name: str, **setting: object) -> None:
        """An entry of the measurement's parameters, such as ``bounds=[[0, 50]]`` or ``fixed=True``."""
        self._settings.append(decode_part({"name": name, **setting}, Setting, f"{self._source}: parameter {name!r}"))

    def set_figures(self, **keys: object) -> None:
        """The workspace's ``figures``, such as ``style="ATLAS"`` or ``colours={"top": "red"}``."""
        self._figures = decode_part(keys, Figures, f"{self._source}: figures")

    def declared_model(self) -> DeclaredModel:
        drafts = self._channels.values()
        gone = self._emptied - {modifier.name for sample in self._samples() for modifier in sample.modifiers}
        settings = tuple(setting for setting in self._settings if setting.name not in gone)
        groups = {group: tuple(name for name in names if name not in gone) for group, names in self._groups.items()}
        declaration = Declaration(
            channels=tuple(draft.finished(self._pois) for draft in drafts),
            observations=tuple(draft.observation(self._pois) for draft in drafts),
            groups={group: names for group, names in groups.items() if names} or None,
            measurements=(Measurement(name="measurement", config=Config(poi=self._poi, parameters=settings)),),
            figures=self._figures,
            version=TEMPLFIT_VERSION,
        )
        about_data = self._findings_about_data()
        built = DeclaredModel.from_parts(declaration, self._source)
        built = built.with_warnings(self._findings.warnings() + about_data.warnings())
        announce(built.warnings)
        return built

    def _findings_about_data(self) -> Findings:
        findings = Findings(self._source)
        drafts = self._channels.values()
        has_signal = any(len(draft.backgrounds(self._pois)) < len(draft.samples) for draft in drafts)
        for draft in drafts:
            if draft.blind_above is not None and not has_signal:
                cause = "blind_above needs a signal, but no sample has a POI among its normfactors"
                raise InputError(f"{self._source}: {_place(draft.name)}: {cause}")
            if draft.counts is None:
                findings.oddity("a channel has no data, so the sum of its samples stands in", repr(draft.name))
        self._note_idle_thresholds(findings)
        return findings

    def _note_idle_thresholds(self, findings: Findings) -> None:
        """Channels with the same threshold are judged together, since it is not meant to blind the control regions."""
        largest: dict[float, dict[str, float]] = defaultdict(dict)
        for draft in self._channels.values():
            if draft.blind_above is not None:
                largest[draft.blind_above][draft.name] = np.nan_to_num(draft.signal_fractions(self._pois)).max()
        for threshold, by_channel in largest.items():
            name = max(by_channel, key=by_channel.__getitem__)
            if by_channel[name] <= threshold:
                findings.oddity(
                    f"blind_above = {threshold:g} blinds no signal",
                    f"the largest S / (S + B) is {significant(by_channel[name])}, in channel {name!r}",
                )

    def _treatment(
        self,
        channel: str,
        sample: str,
        name: str,
        reference: HistogramLike | None,
        smooth_significance: float,
        smooth: int,
        keep: Keep,
        split: bool,
    ) -> Treatment:
        draft = self._channel(channel)
        target = draft.samples[choose("sample", sample, draft.samples)]
        _refuse_negative(smooth_significance=smooth_significance)
        if (smooth or smooth_significance) and len(draft.shape) > 1:
            raise InputError("only a histogram with one axis can be smoothed")
        if keep == "shape":
            self._emptied.add(name)  # Nothing of it is left in a channel of one bin.
        return Treatment(
            name=name,
            nominal=Contents(target.nominal, target.variances),
            reference=None if reference is None else draft.with_variances(reference),
            smooth_significance=smooth_significance,
            smooth=smooth,
            keep=keep,
            split=split,
            note=partial(self._findings.oddity, place=_place(channel, sample, name)),
        )

    def _join(self, group: str, name: str) -> None:
        if group and name not in self._groups.setdefault(group, []):
            self._groups[group].append(name)

    def _samples(self) -> list[SampleDraft]:
        return [sample for draft in self._channels.values() for sample in draft.samples.values()]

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


def _refuse_negative(**options: float) -> None:
    for option, value in options.items():
        if value < 0:
            raise InputError(f"{option} must be 0 or more, not {value:g}")
