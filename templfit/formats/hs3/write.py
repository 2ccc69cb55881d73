"""A model as HS3 that ROOT 6.38 reads."""

from collections.abc import Sequence

import msgspec

from templfit.base.jsontext import JsonLike, JsonObject
from templfit.formats.hs3.analysis import DEFAULT_DOMAIN, DEFAULT_VALUES, GLOBAL_OBSERVABLES, NUISANCES, POIS
from templfit.formats.hs3.contents import AnalysisEntry, Domain, Likelihood, ParameterPoint
from templfit.formats.hs3.data import Data
from templfit.formats.hs3.decoding import Entry
from templfit.formats.hs3.entries import Variable
from templfit.formats.hs3.root_parameters import RootParameters
from templfit.formats.hs3.templates import ScalarModifier
from templfit.formats.hs3.write_templates import EXTRAS, TemplateWriter
from templfit.formats.losses import Losses
from templfit.formats.plain import note_floors, plain_workspace
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.modifiers import Modifier
from templfit.model.parts import UNLISTED
from templfit.version import __version__

_LIKELIHOOD = "simPdf_obsData"  # also the name of the analysis


def hs3_document(model: DeclaredModel, losses: Losses) -> JsonObject:
    note_floors(model, losses, True)
    writer = _Writer(model, losses)
    if _templates(model):
        writer.add_templates()
    else:  # With templates, the reduction to HistFactory notes these.
        losses.correlations(model.declared.blocks)
        losses.priors(model.declared.sets.values())
    if model.unbinned_channels or _at_centres(model) or writer.driven:
        writer.add_analytic()
    return writer.document()


class _Writer:
    def __init__(self, model: DeclaredModel, losses: Losses) -> None:
        self.model = model
        self.losses = losses
        self.parameters = RootParameters()
        self.distributions: list[Entry] = []
        self.functions: list[Entry] = []
        self.data: dict[str, Data] = {}  # by the name of its distribution
        self.observables: list[Variable] = []  # of the channels with a pdf
        self.driven: list[tuple[ScalarModifier, Modifier]] = []  # by named formulas
        self.auxiliary: list[str] = []  # the constraints that no modifier or channel has

    def add_templates(self) -> None:
        plain = plain_workspace(_template_part(self.model), self.losses, EXTRAS)
        templates = TemplateWriter(plain, self.losses, self.parameters)
        for channel in plain.channels:
            pdf, counts = templates.channel(channel)
            self.distributions.append(pdf)
            self.data[pdf.name] = counts
        self.distributions += templates.constraints.values()
        self.driven = templates.driven

    def add_analytic(self) -> None:
        from templfit.formats.hs3.write_analytic import AnalyticWriter  # Templates do not wait for the pdf classes.

        analytic = AnalyticWriter(self.model, self.losses, self.parameters)
        self.data.update(map(analytic.binned_channel, _at_centres(self.model)))
        self.data.update(map(analytic.channel, self.model.unbinned_channels))
        for entry, modifier in self.driven:
            entry.name = entry.parameter = analytic.function(modifier)
        self.auxiliary = analytic.add_constraints()
        self.distributions += analytic.distributions
        self.functions += analytic.functions
        self.observables += analytic.axes.values()

    def document(self) -> JsonObject:
        parameters = self.parameters
        pdfs = list(self.data)
        pois = [parameters.names[label] for label in self.model.pois if label in parameters.names]
        domains = _analysis_domains(parameters, pois)
        analysis = AnalysisEntry(_LIKELIHOOD, _LIKELIHOOD, pois, domains=[domain.name for domain in domains])
        ranges = [parameter.range(name) for name, parameter in parameters.by_name.items()]
        sections = {
            "metadata": {"hs3_version": "0.2", "packages": [{"name": "templfit", "version": __version__}]},
            "distributions": self.distributions,
            "functions": self.functions,
            "data": list(self.data.values()),
            "likelihoods": [Likelihood(_LIKELIHOOD, pdfs, [data.name for data in self.data.values()], self.auxiliary)],
            "domains": [*domains, _domain(DEFAULT_DOMAIN, [*ranges, *self.observables])],
            "parameter_points": [ParameterPoint(DEFAULT_VALUES, _values(parameters, self.observables))],
            "analyses": [analysis],
            "misc": {"ROOT_internal": _root_notes([pdf.removeprefix("model_") for pdf in pdfs], pdfs)},
        }
        stated = {key: section for key, section in sections.items() if section}
        document: JsonObject = msgspec.json.decode(msgspec.json.encode(stated, enc_hook=float))
        return document


def is_pdf_at_centres(channel: Channel) -> bool:
    """Of the binned channels with a pdf, only these can be written."""
    return len(channel.samples) == 1 and bool(channel.samples[0].at_centres) and not channel.samples[0].modifiers


def _at_centres(model: DeclaredModel) -> list[Channel]:
    return list(filter(is_pdf_at_centres, model.channels))


def _templates(model: DeclaredModel) -> tuple[Channel, ...]:
    return tuple(channel for channel in model.channels if not is_pdf_at_centres(channel))


def _template_part(model: DeclaredModel) -> DeclaredModel:
    channels = _templates(model)
    if len(channels) == len(model.all_channels):
        return model
    observations = tuple(model.observations[channel.name] for channel in channels)
    samples = (sample for channel in channels for sample in channel.samples)
    used = (name for sample in samples for modifier in sample.modifiers for name in modifier.parameter_names())
    _, needed = model.declared.behind(used)
    formulas = tuple(formula for formula in model.declaration.formulas if formula.name in needed)
    declaration = model.declaration.replace(channels=channels, observations=observations, unbinned=UNLISTED)
    return model.derive(declaration.replace(groups=None, figures=None, formulas=formulas))


def _domain(name: str, axes: list[Variable]) -> Domain:
    return Domain(name, "product_domain", axes)


def _analysis_domains(parameters: RootParameters, pois: Sequence[str]) -> list[Domain]:
    """By these ROOT tells the roles of the parameters."""
    nuisances = [
        item.range(name) for name, item in parameters.by_name.items() if not item.is_fixed and name not in pois
    ]
    return [
        _domain(_LIKELIHOOD + NUISANCES, nuisances),
        _domain(_LIKELIHOOD + GLOBAL_OBSERVABLES, list(map(Variable, parameters.measured))),
        _domain(_LIKELIHOOD + POIS, [parameters.by_name[name].range(name) for name in pois]),
    ]


def _values(parameters: RootParameters, axes: Sequence[Variable]) -> list[Variable]:
    """ROOT needs one for each observable too."""
    values = [parameter.value(name) for name, parameter in parameters.by_name.items()]
    held = parameters.measured | parameters.constants
    values += [Variable(name, value=value, const=True) for name, value in held.items()]
    values += [Variable(axis.name, value=axis.range.middle) for axis in axes]
    return values


def _root_notes(channels: Sequence[str], pdfs: Sequence[str]) -> JsonLike:
    """From these ROOT puts the channels together as one simultaneous pdf and one data set."""
    index: dict[str, JsonLike] = {"index_cat": "channelCat", "indices": list(range(len(pdfs))), "labels": channels}
    return {
        "ModelConfigs": {_LIKELIHOOD: {"mcName": "ModelConfig", "pdfName": "simPdf"}},
        "combined_datasets": {"obsData": index},
        "combined_distributions": {"simPdf": {**index, "distributions": pdfs}},
    }
