"""Adds the channels that HistFactory has built to a model."""

import numpy as np

from templfit.base.errors import InputError
from templfit.formats.drafts import SampleDraft
from templfit.formats.roofit.histfactory.gammas import Gammas, Use
from templfit.formats.roofit.histfactory.grid import MisfitError
from templfit.formats.roofit.histfactory.names import sample_name
from templfit.formats.roofit.histfactory.norms import Norms, norms_of
from templfit.formats.roofit.histfactory.parameters import Parameters
from templfit.formats.roofit.histfactory.structure import Morphing, Term, structure_of
from templfit.formats.roofit.reading import Reading
from templfit.formats.roofit.split import StoredChannel
from templfit.formats.roofit.stored.nodes import Node
from templfit.model.declaration import Declaration
from templfit.model.modifiers import HistoSys, Lumi, NormFactor, NormSys
from templfit.model.modifiers.histosys import HistoSysData
from templfit.model.modifiers.lumi import LUMI
from templfit.model.modifiers.normsys import NormSysData


class HistFactoryReader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._model = reading.model
        self._parameters = Parameters(reading)
        self._gammas = Gammas(self._parameters)

    @np.errstate(all="ignore")  # Numbers that are too large get a message of their own.
    def add_channel(self, channel: StoredChannel) -> bool:
        if len(channel.factors) != 1 or channel.is_masked:
            return False
        pdf = channel.factors[0]
        try:
            structure = structure_of(pdf, channel.rows.columns, channel.choice)
            counts = structure.grid.counts(channel.rows)
        except MisfitError:
            return False
        is_alone = channel.pdfs == [channel.choice.pdf]  # Then it has no label, only the name of its pdf.
        name = channel.name.removeprefix("model_") if is_alone else channel.name
        edges = structure.grid.edges
        former_names = [name, pdf.name.rpartition("_model")[0], next(iter(edges)).partition("obs_x_")[2]]
        samples: dict[str, SampleDraft] = {}
        uses = []
        for term in structure.terms:
            sample = self._sample(sample_name(term.function.name, former_names, samples), term)
            samples[sample.name] = sample
            uses += [Use(factors, term, sample) for factors in term.bin_factors]
        self._gammas.add(uses)
        floor = 0.0 if pdf.members.flag("_doFloor", default=False) else None
        self._model.add_channel(name, list(samples.values()), counts, list(edges.values()), floor)
        return True

    def finish(self) -> None:
        if not list(self._reading.constraints):
            self._parameters.drop_usual_constraints()

    def finished(self, declaration: Declaration) -> Declaration:
        return declaration

    def _sample(self, name: str, term: Term) -> SampleDraft:
        norms = {factor: found for factor in term.factors if (found := norms_of(factor))}
        for factor in term.factors:
            if factor in norms:
                term.scale = term.scale * norms[factor].nominal
        sides = [term.morphing.lows, term.morphing.highs] if term.morphing else []
        if not all(np.isfinite(contents).all() for contents in [term.nominal, term.scale, *sides]):
            raise InputError(f"sample {name!r} has a histogram whose contents are not all finite")
        sample = self._model.new_sample(name, (term.nominal * term.scale).tolist())
        for factor in term.factors:
            if factor in norms:
                self._add_norms(sample, norms[factor])
            else:
                self._add_factor(sample, factor)
        if term.morphing:
            self._add_shapes(sample, term, term.morphing)
        return sample

    def _add_factor(self, sample: SampleDraft, factor: Node) -> None:
        name = self._parameters.factor(factor)
        kind = Lumi if name == LUMI and self._parameters.has_lumi else NormFactor
        sample.attach(kind(name=name, data=None))

    def _add_norms(self, sample: SampleDraft, norms: Norms) -> None:
        names = map(self._parameters.systematic, norms.drivers)
        for name, scheme, low, high in zip(names, norms.schemes, norms.lows, norms.highs, strict=True):
            interpolation = None if scheme == "polyexp" else scheme
            sample.attach(NormSys(name=name, data=NormSysData(hi=high, lo=low), interpolation=interpolation))

    def _add_shapes(self, sample: SampleDraft, term: Term, morphing: Morphing) -> None:
        names = map(self._parameters.systematic, morphing.drivers)
        lows = (morphing.lows * term.scale).tolist()
        highs = (morphing.highs * term.scale).tolist()
        for name, scheme, low, high in zip(names, morphing.schemes, lows, highs, strict=True):
            interpolation = None if scheme == "polylinear" else scheme
            templates = HistoSysData(hi_data=tuple(high), lo_data=tuple(low))
            sample.attach(HistoSys(name=name, data=templates, interpolation=interpolation))
        self._model.floors[sample] = 0.0 if morphing.is_floored else None
