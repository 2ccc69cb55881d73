"""A workspace as HistFactory XML and a ROOT file, for hist2workspace."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.files import text_writer
from templfit.base.jsontext import Document
from templfit.formats.losses import SIGNATURE, Losses, finite_range
from templfit.formats.plain import has_unit_gaussian, note_floors, plain_workspace
from templfit.formats.rootfile import RootHistogram, write_histograms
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

_LUMI_PULL_REACH = 100.0  # sigmas; a function's dependents need a range, and no fit comes near this one


def _constraint_type(item: ParameterSet) -> str:
    return "Poisson" if item.constraint == "poisson" else "Gaussian"


def xml_files(
    workspace: DeclaredModel, path: Path, losses: Losses, channel_folder: str = "", root_file: str | None = None
) -> dict[Path, Callable[[Path], object]]:
    """The paths inside the XML are relative to the top file, so run hist2workspace from its folder."""
    if path.suffix in (".root", ".gz"):
        raise InputError(f"{path}: name the top XML file, such as top.xml; the ROOT file goes beside it")
    note_floors(workspace, losses, True)
    writer, root_file = _Writer(plain_workspace(workspace, losses), losses), root_file or f"{path.stem}.root"
    top, files = Element("Combination", OutputFilePrefix=f"./{path.stem}"), {}
    for channel in writer.workspace.channels:
        relative = os.path.join(channel_folder, f"{path.stem}_{channel.name}.xml")
        SubElement(top, "Input").text = relative
        files[path.parent / relative] = _xml_writer(writer.channel(channel, root_file), path)
    top.extend([*writer.functions(), writer.measurement()])
    return {
        **files,
        path.parent / root_file: partial(write_histograms, histograms=writer.histograms),
        path: _xml_writer(top, path),
    }


def _xml_writer(root: Element, path: Path) -> Callable[[Path], object]:
    indent(root)
    return text_writer(f"<!-- {SIGNATURE} -->\n{tostring(root, 'unicode')}\n", path)


class _Writer:
    def __init__(self, workspace: DeclaredModel, losses: Losses) -> None:
        self.workspace, self.losses, self.sets = workspace, losses, workspace.declared.sets
        self.histograms: dict[str, RootHistogram] = {}
        self.root_names: dict[str, tuple[ParameterSet, int]] = {}
        check_root_names(workspace, losses)
        samples = [sample for channel in workspace.channels for sample in channel.samples]
        self.lumi = next((item for item in self.sets.values() if item.types == ("lumi",)), None)
        if self.lumi and not self.lumi.fixed[0] and (self.lumi.constraint != "gaussian" or self.lumi.sigmas_low):
            losses.impossible("a luminosity without a plain Gaussian constraint", "'lumi'")
        self.lumi_everywhere = all(any(spec["type"] == "lumi" for spec in sample.other_specs) for sample in samples)

    def _store(self, channel: Channel, name: str, values: Array) -> str:
        edges = channel_edges(channel)
        shaped = np.reshape(values, [len(axis) - 1 for axis in edges]).astype(float)
        key = f"{channel.name}_{name}_{len(self.histograms)}"
        self.histograms[key] = RootHistogram(shaped, 0 * shaped, edges)
        return key

    def channel(self, channel: Channel, root_file: str) -> Element:
        element = Element("Channel", Name=channel.name, InputFile=root_file)
        SubElement(
            element, "Data", HistoName=self._store(channel, "data", self.workspace.observations[channel.name].counts)
        )
        staterror = channel_staterror(channel)
        if staterror:
            SubElement(
                element,
                "StatErrorConfig",
                RelErrorThreshold="0",
                ConstraintType=_constraint_type(self.sets[staterror]),
            )
        for sample in channel.samples:
            item = SubElement(
                element,
                "Sample",
                Name=sample.name,
                HistoName=self._store(channel, sample.name, sample.nominal),
                NormalizeByTheory="True",
            )
            for spec in sample.spec["modifiers"]:
                self._modifier(item, channel, sample, spec, staterror)
        return element

    def _modifier(
        self, parent: Element, channel: Channel, sample: Sample, spec: Document, staterror: str | None
    ) -> None:
        name, kind, data, item = spec["name"], spec["type"], spec["data"], self.sets[spec["name"]]
        place = channel.place(sample, name)
        if kind in ("normsys", "histosys"):
            if self.root_names.setdefault(f"alpha_{name}", own := (item, 0)) is own:
                self.losses.bounds(item, -5, 5, open_below=True, open_above=True)
            if not all(item.fixed) and not (has_unit_gaussian(item) and item.auxdata == (0,)):
                self.losses.changes("a systematic has a unit Gaussian around 0", place)
        if kind == "normsys":
            SubElement(parent, "OverallSys", Name=name, High=repr(data["hi"]), Low=repr(data["lo"]))
        elif kind == "histosys":
            hi, lo = (
                self._store(channel, f"{sample.name}_{name}", np.array(data[side])) for side in ("hi_data", "lo_data")
            )
            SubElement(parent, "HistoSys", Name=name, HistoNameHigh=hi, HistoNameLow=lo)
        elif kind == "normfactor":
            self.root_names[name] = item, 0
            if item.constraint != "none" and not item.fixed[0]:
                self.losses.impossible("a constraint on a normfactor", place)
            low, high = finite_range(item)
            if item.fixed[0]:
                low = min(low, item.inits[0] - 1)  # ROOT needs a range that is not empty.
            SubElement(parent, "NormFactor", Name=name, Val=repr(item.inits[0]), Low=repr(low), High=repr(high))
        elif kind != "lumi":
            self._gammas(parent, channel, sample, item, name == staterror, place)
        elif not self.lumi_everywhere:
            SubElement(parent, "NormFactor", Name="lumi_value", Val="1", Low="0", High="2")
            SubElement(parent, "OverallSys", Name="lumi_pull", High="1", Low="1")

    def functions(self) -> list[Element]:
        """ROOT's Lumi scales every sample. One that only some have is a function of a unit Gaussian without effect."""
        if self.lumi is None or self.lumi_everywhere:
            return []
        if self.lumi.fixed[0] or self.lumi.constraint != "gaussian":
            centre, sigma = self.lumi.inits[0], 0.0
        else:
            centre, sigma = self.lumi.auxdata[0], self.lumi.sigmas[0]
        self.losses.minor("a lumi on only some samples becomes a function of the systematic lumi_pull", "'lumi'")
        text = f"{float(centre)!r}+{float(sigma)!r}*alpha_lumi_pull"
        low, high = -_LUMI_PULL_REACH, _LUMI_PULL_REACH
        if sigma:
            pulls = [(bound - centre) / sigma for bound in self.lumi.limits()]
            low, high = np.clip(pulls, low, high).tolist()
        pull = f"alpha_lumi_pull[{min(max(0.0, low), high)!r},{low!r},{high!r}]"
        return [Element("Function", Name="lumi_value", Expression=text, Dependents=pull)]

    def _gammas(
        self, parent: Element, channel: Channel, sample: Sample, item: ParameterSet, is_staterror: bool, place: str
    ) -> None:
        widths, part = relative_widths(item, channel)
        stem = gamma_stem(item, channel, is_staterror)
        names = gamma_names(stem, [len(axis) - 1 for axis in channel_edges(channel)])
        self.root_names.update({name: (item, part.start + k) for k, name in enumerate(names)})
        if not centred(item):
            self.losses.changes("a per-bin constraint is Gaussian or Poisson around 1", place)
        if item.constraint == "none":
            SubElement(parent, "ShapeFactor", Name=stem)
        elif is_staterror:
            relative = staterror_shares(item, channel)
            SubElement(
                parent, "StatError", Activate="True", HistoName=self._store(channel, f"{sample.name}_stat", relative)
            )
        else:
            kind = _constraint_type(item)
            SubElement(parent, "ShapeSys", Name=stem, HistoName=self._store(channel, stem, widths), ConstraintType=kind)
        for k, width in enumerate(widths):
            high = 1000 if item.constraint == "none" else 1 + 5 * width
            self.losses.bounds(item, 0, high, part.start + k, open_above=True)

    def measurement(self) -> Element:
        own = self.lumi if self.lumi_everywhere else None
        centre = (own.auxdata or own.inits)[0] if own else 1.0
        error = own.sigmas[0] / centre if own and own.constraint != "none" else 0.0
        element = Element(
            "Measurement",
            Name=self.workspace.measurement,
            Lumi=repr(centre),
            LumiRelErr=repr(error or 0.1),
            ExportOnly="True",
        )
        ours = {item.labels[k]: name for name, (item, k) in self.root_names.items()}
        SubElement(element, "POI").text = " ".join(ours.get(name, name) for name in self.workspace.pois)
        if own:
            self.root_names["Lumi"] = own, 0
            self.losses.bounds(own, 0, 10 * centre, open_above=True)
        fixed = [name for name, (item, k) in self.root_names.items() if item.fixed[k]] + ["Lumi"] * (own is None)
        if fixed:
            SubElement(element, "ParamSetting", Const="True").text = " ".join(fixed)
        for name, (item, k) in self.root_names.items():
            if item.inits[k] != (
                0 if name.startswith("alpha_") else centre if name == "Lumi" else 1
            ) and item.types != ("normfactor",):
                SubElement(element, "ParamSetting", Val=repr(item.inits[k])).text = name
        return element
