"""A workspace as HistFactory XML and a ROOT file, for hist2workspace."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from templfit.base.errors import InputError
from templfit.base.files import text_writer
from templfit.formats.losses import SIGNATURE, Losses
from templfit.formats.plain import note_floors, plain_workspace
from templfit.formats.rootfile import write_histograms
from templfit.formats.rootwriting import check_root_names
from templfit.formats.xml.write_channels import ChannelWriter, Written
from templfit.formats.xml.write_measurement import MeasurementWriter
from templfit.model.declared_model import DeclaredModel


def xml_files(
    model: DeclaredModel, path: Path, losses: Losses, channel_folder: str = "", root_file: str | None = None
) -> dict[Path, Callable[[Path], object]]:
    """The paths inside the XML are relative to the top file, so run hist2workspace from its folder."""
    if path.suffix in (".root", ".gz"):
        raise InputError(f"{path}: name the top XML file, such as top.xml; the ROOT file goes beside it")
    root_file = root_file or f"{path.stem}.root"
    note_floors(model, losses, True)
    plain = plain_workspace(model, losses)
    check_root_names(plain, losses)
    measurement = MeasurementWriter(plain, losses)

    top = Element("Combination", OutputFilePrefix=f"./{path.stem}")
    written = Written()
    files = {}
    for channel in plain.channels:
        element = ChannelWriter(plain, channel, written, losses, measurement.has_root_lumi).element(root_file)
        relative = os.path.join(channel_folder, f"{path.stem}_{channel.name}.xml")
        SubElement(top, "Input").text = relative
        files[path.parent / relative] = _xml_writer(element, path)
    top.extend(measurement.functions())
    top.append(measurement.element(written.parameters))
    files[path.parent / root_file] = partial(write_histograms, histograms=written.histograms)
    files[path] = _xml_writer(top, path)
    return files


def _xml_writer(root: Element, path: Path) -> Callable[[Path], object]:
    indent(root)
    return text_writer(f"<!-- {SIGNATURE} -->\n{tostring(root, 'unicode')}\n", path)
