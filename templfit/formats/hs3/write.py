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
from templfit.formats.hs3.write_analytic import AnalyticWriter
from templfit.formats.hs3.write_templates import TemplateWriter
from templfit.formats.losses import Losses
from templfit.formats.plain import note_floors, plain_workspace
from templfit.model.declared_model import DeclaredModel
from templfit.model.parts import UNLISTED
from templfit.version import __version__

_LIKELIHOOD = "simPdf_obsData"  # also the name of the analysis


def hs3_document(model: DeclaredModel, losses: Losses) -> JsonObject:
    note_floors(model, losses, True)
    parameters = RootParameters()
    distributions: list[Entry] = []
    pairs: list[tuple[str, Data]] = []

    if model.channels:
        plain = plain_workspace(_binned_part(model), losses)
        templates = TemplateWriter(plain, losses, parameters)
        for channel in plain.channels:
            pdf, counts = templates.channel(channel)
            distributions.append(pdf)
            pairs.append((pdf.name, counts))
        distributions += templates.constraints.values()
    else:
        losses.correlations(model.declared.blocks)
        losses.flat_priors(model.declared.sets.values())

    analytic = AnalyticWriter(model, losses, parameters)
    pairs += map(analytic.channel, model.unbinned_channels)
    analytic.add_constraints()

    pdf_names = [name for name, _ in pairs]
    axes = list(analytic.axes.values())
    pois = [parameters.names[label] for label in model.pois if label in parameters.names]
    domains = _analysis_domains(parameters, pois)
    domain_names = [domain.name for domain in domains]
    ranges = [parameter.range(name) for name, parameter in parameters.by_name.items()]
    sections = {
        "metadata": {"hs3_version": "0.2", "packages": [{"name": "templfit", "version": __version__}]},
        "distributions": [*distributions, *analytic.distributions],
        "functions": analytic.functions,
        "data": [data for _, data in pairs],
        "likelihoods": [Likelihood(_LIKELIHOOD, pdf_names, [data.name for _, data in pairs])],
        "domains": [*domains, _domain(DEFAULT_DOMAIN, [*ranges, *axes])],
        "parameter_points": [ParameterPoint(DEFAULT_VALUES, _values(parameters, axes))],
        "analyses": [AnalysisEntry(_LIKELIHOOD, _LIKELIHOOD, parameters_of_interest=pois, domains=domain_names)],
        "misc": {"ROOT_internal": _root_notes([channel.name for channel in model.all_channels], pdf_names)},
    }
    stated = {key: section for key, section in sections.items() if section}
    document: JsonObject = msgspec.json.decode(msgspec.json.encode(stated, enc_hook=float))
    return document


def _binned_part(model: DeclaredModel) -> DeclaredModel:
    if not model.unbinned_channels:
        return model
    samples = (sample for channel in model.channels for sample in channel.samples)
    used = (name for sample in samples for modifier in sample.modifiers for name in modifier.parameter_names())
    _, needed = model.declared.behind(used)
    formulas = tuple(formula for formula in model.declaration.formulas if formula.name in needed)
    return model.derive(model.declaration.replace(unbinned=UNLISTED, groups=None, formulas=formulas))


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
    values += [Variable(name, value=value, const=True) for name, value in parameters.measured.items()]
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
