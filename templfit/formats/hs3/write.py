"""A workspace as HS3 that ROOT 6.38 reads."""

import math
import re

import numpy as np

from templfit.base.jsontext import Document
from templfit.edit.editing import used_names
from templfit.formats.hs3.write_analytic import AnalyticWriter
from templfit.formats.losses import Losses
from templfit.formats.plain import note_floors, plain_workspace
from templfit.formats.rootmodel import gamma_names
from templfit.formats.rootwriting import (
    centred,
    channel_edges,
    channel_staterror,
    check_root_names,
    gamma_stem,
    relative_widths,
    staterror_shares,
)
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel
from templfit.model.parameters import ParameterSet
from templfit.model.samples import Sample
from templfit.version import __version__

_LIKELIHOOD = "simPdf_obsData"
_TYPES = {"gaussian": "Gauss", "poisson": "Poisson"}


def hs3_document(workspace: DeclaredModel, losses: Losses) -> Document:
    note_floors(workspace, losses, True)
    return _Writer(workspace, _templates_alone(workspace, losses), losses).document()


def _templates_alone(workspace: DeclaredModel, losses: Losses) -> DeclaredModel | None:
    if not workspace.channels:
        losses.correlations(workspace.declared.blocks)
        losses.flat_priors(workspace.declared.sets.values())
        return None
    if workspace.unbinned:
        document = {key: value for key, value in workspace.document.items() if key not in ("unbinned", "groups")}
        needed = workspace.declared.behind(used_names(document["channels"], []))[1]
        formulas = [item for item in document.get("formulas", []) if item["name"] in needed]
        workspace = workspace.derive(document | {"formulas": formulas})
    return plain_workspace(workspace, losses)


class _Writer:
    def __init__(self, workspace: DeclaredModel, templates: DeclaredModel | None, losses: Losses) -> None:
        self.workspace, self.losses, self.sets = workspace, losses, (templates or workspace).declared.sets
        self.channels = templates.channels if templates else ()
        self.of_events: dict[str, ParameterSet] = {}
        self.root_names: dict[str, tuple[ParameterSet, int]] = {}
        self.constraints: dict[str, Document] = {}
        self.centres: dict[str, float] = {}
        if templates:
            check_root_names(templates, losses)

    def _parameter(self, label: str) -> str:
        """ROOT's name for a parameter of an unbinned channel."""
        for name, (item, k) in self.root_names.items():
            if item.labels[k] == label:
                return name
        if not re.fullmatch(r"[A-Za-z_]\w*", label, re.ASCII):
            self.losses.impossible("a name with other signs than letters, digits and _", f"parameter {label!r}")
        self.root_names[label] = self.workspace.declared.components[label]
        self.of_events[label] = self.root_names[label][0]
        return label

    def document(self) -> Document:
        channels, analytic = self.channels, AnalyticWriter(self.workspace, self.losses, self._parameter)
        pdfs = [self._channel(channel) for channel in channels]
        data = [
            {
                "name": f"obsData_{channel.name}",
                "type": "binned",
                "axes": pdf["axes"],
                "contents": self.workspace.observations[channel.name].counts.tolist(),
            }
            for channel, pdf in zip(channels, pdfs, strict=True)
        ]
        names = [pdf["name"] for pdf in pdfs]
        for name, events in map(analytic.channel, self.workspace.unbinned_channels):
            names.append(name)
            data.append(events)
        analytic.constrain(self.of_events, self.centres)
        ours = {item.labels[k]: name for name, (item, k) in self.root_names.items()}
        pois = [ours[name] for name in self.workspace.pois if name in ours]
        ranges = {name: self._range(name, item, k) for name, (item, k) in self.root_names.items()}
        free = [name for name, (item, k) in self.root_names.items() if not item.fixed[k] and name not in pois]
        domains = {
            f"{_LIKELIHOOD}_nuisance_parameters": [ranges[name] for name in free],
            f"{_LIKELIHOOD}_global_observables": [{"name": name} for name in self.centres],
            f"{_LIKELIHOOD}_parameters_of_interest": [ranges[name] for name in pois],
        }
        values = [
            {"name": name, "value": item.inits[k], "const": bool(item.fixed[k])}
            for name, (item, k) in self.root_names.items()
        ]
        values += [{"name": name, "value": value, "const": True} for name, value in self.centres.items()]
        index = {
            "index_cat": "channelCat",
            "indices": list(range(len(names))),
            "labels": [spec["name"] for spec in self.workspace.channel_specs],
        }
        values += [{"name": name, "value": (own["min"] + own["max"]) / 2} for name, own in analytic.ranges.items()]
        return {
            "metadata": {"hs3_version": "0.2", "packages": [{"name": "templfit", "version": __version__}]},
            "distributions": [*pdfs, *self.constraints.values(), *analytic.distributions],
            **({"functions": analytic.functions} if analytic.functions else {}),
            "data": data,
            "likelihoods": [{"name": _LIKELIHOOD, "distributions": names, "data": [item["name"] for item in data]}],
            "domains": [
                {"name": name, "type": "product_domain", "axes": axes}
                for name, axes in {**domains, "default_domain": [*ranges.values(), *analytic.ranges.values()]}.items()
            ],
            "parameter_points": [{"name": "default_values", "parameters": values}],
            "analyses": [
                {
                    "name": _LIKELIHOOD,
                    "likelihood": _LIKELIHOOD,
                    "domains": list(domains),
                    "parameters_of_interest": pois,
                }
            ],
            "misc": {
                "ROOT_internal": {
                    "ModelConfigs": {_LIKELIHOOD: {"mcName": "ModelConfig", "pdfName": "simPdf"}},
                    "combined_datasets": {"obsData": index},
                    "combined_distributions": {"simPdf": {**index, "distributions": names}},
                }
            },
        }

    def _range(self, name: str, item: ParameterSet, k: int) -> Document:
        """An end that does not hold is left out."""
        low, high = item.limits(k)
        ends = {"min": min(low, item.inits[k]), "max": max(high, item.inits[k])}
        return {"name": name, **{key: float(end) for key, end in ends.items() if math.isfinite(end)}}

    def _channel(self, channel: Channel) -> Document:
        edges, staterror = channel_edges(channel), channel_staterror(channel)
        # ROOT 6.38 cannot use its own models of several dimensions, so these are unrolled.
        axis = edges[0] if len(edges) == 1 else np.arange(channel.bins + 1.0)
        pdf: Document = {"name": f"model_{channel.name}", "type": "histfactory_dist"}
        pdf["axes"] = [{"name": f"obs_x_{channel.name}", "edges": axis.tolist()}]
        if staterror and not relative_widths(self.sets[staterror], channel)[0].all():
            staterror = None  # ROOT's staterror gives NaN for a bin without an error; a shared shapesys does not.
        if staterror:
            pdf["staterror"] = {
                "constraint_type": _TYPES.get(self.sets[staterror].constraint, "Gauss"),
                "relThreshold": 0.0,
            }
        pdf["samples"] = [self._sample(channel, sample, staterror) for sample in channel.samples]
        return pdf

    def _sample(self, channel: Channel, sample: Sample, staterror: str | None) -> Document:
        data, modifiers = {"contents": sample.template(channel.bins).nominal.tolist()}, []
        for spec in sample.spec["modifiers"]:
            name, kind, item = spec["name"], spec["type"], self.sets[spec["name"]]
            if not item.per_bin:
                modifiers.append(self._scalar(item, kind, spec["data"], channel.place(sample, name)))
                continue
            (widths, part), stem = relative_widths(item, channel), gamma_stem(item, channel, name == staterror)
            names = gamma_names(stem, [channel.bins])
            self.root_names.update({root: (item, part.start + k) for k, root in enumerate(names)})
            if not centred(item):
                self.losses.changes("a per-bin constraint is Gaussian or Poisson around 1", channel.place(sample, name))
            common = {"parameters": names, "constraint_type": _TYPES.get(item.constraint, "Gauss")}
            if name == staterror:
                data["errors"] = (staterror_shares(item, channel) * np.abs(sample.nominal)).tolist()
                modifiers.append({"name": "staterror", "type": "staterror", **common})
            else:
                modifiers.append({"name": stem, "type": "shapesys", "data": {"vals": widths.tolist()}, **common})
        return {"name": sample.name, "data": data, "modifiers": modifiers}

    def _scalar(self, item: ParameterSet, kind: str, data: Document, place: str) -> Document:
        interpolated = kind in ("normsys", "histosys")
        root_name = "Lumi" if kind == "lumi" else f"alpha_{item.name}" if interpolated else item.name
        self.root_names[root_name] = item, 0
        modifier: Document = {
            "name": item.name if interpolated else root_name,
            "type": kind if interpolated else "normfactor",
            "parameter": root_name,
        }
        if interpolated:
            modifier["data"] = (
                data if kind == "normsys" else {side: {"contents": data[f"{side}_data"]} for side in ("hi", "lo")}
            )
        if item.constraint == "gaussian":
            self.centres[f"nom_{root_name}"] = item.auxdata[0]
            modifier["constraint_name"] = name = f"{root_name}Constraint"
            self.constraints[name] = {
                "name": name,
                "type": "gaussian_dist",
                "x": root_name,
                "mean": f"nom_{root_name}",
                "sigma": item.sigmas[0],
            }
        if not item.fixed[0] and (
            item.sigmas_low or item.constraint not in ("gaussian", "gaussian" if interpolated else "none")
        ):
            self.losses.impossible("a scalar constraint that is not a plain Gaussian", place)
        return modifier
