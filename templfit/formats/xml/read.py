"""HistFactory XML as a declaration with the likelihood that ROOT's hist2workspace builds."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from templfit.base.errors import InputError, announce, choose, listing, shorten, suggest
from templfit.base.files import display_name, read_text
from templfit.expression import divides_integers, parse, quote, replace_names
from templfit.formats.rootfile import RootFiles
from templfit.formats.rootformulas import INTEGER_DIVISION, variable_setting, with_named_arguments
from templfit.formats.rootmodel import LUMI_TOP, ROOT_LUMI, RootModel
from templfit.formats.xml.channels import ChannelReader
from templfit.formats.xml.elements import flag, inside, number, parse_xml, required, to_number, words_in
from templfit.formats.xml.locations import Histograms, SearchPath
from templfit.formats.xml.systematics import CHANNEL_TERMS, Systematics, Term, channel_terms, constraint_terms
from templfit.model.declaration import Declaration
from templfit.model.declared_model import DeclaredModel
from templfit.model.measurements import Measurement, Setting
from templfit.model.modifiers.lumi import LUMI

_DEFAULT_LUMI_ERROR = 0.1  # relative
_DEPENDENT = re.compile(r"([^,\s\[\]]+)\s*(?:\[([^\]]*)\])?")  # a name, and perhaps numbers in brackets


class _ChannelFile(NamedTuple):
    path: str
    element: Element


def read_xml(
    text: str, source: str, folder: Path, measurement: str | None, mounts: Mapping[str, str], keep_all: bool = False
) -> Declaration:
    """Measurements that need other channels than the chosen one are left out, or with ``keep_all`` get its channels."""
    top = parse_xml(text, source, "Combination")
    search_path = SearchPath.around(folder, mounts)
    with inside(source):
        paths = [search_path.find(item.text or "(empty)") for item in top.findall("Input")]
        elements = {required(item, "Name"): item for item in top.findall("Measurement")}
        if not paths or not elements:
            raise InputError("there must be an <Input> and a <Measurement>")
        chosen = choose("measurement", measurement or next(iter(elements)), elements)
        terms = {name: constraint_terms(element) for name, element in elements.items()}
    channels = [_ChannelFile(str(path), parse_xml(read_text(path), str(path), "Channel")) for path in paths]

    shared_terms = channel_terms(terms[chosen])
    unlike = [name for name in elements if channel_terms(terms[name]) != shared_terms]
    if unlike and keep_all:
        kinds = ", ".join(CHANNEL_TERMS)
        announce([f"{source}: the measurements {listing(unlike)} get the ConstraintTerms of {chosen!r} ({kinds})"])
    elif unlike and measurement is None:
        others = f"{listing(unlike)} have other constraints, and are read if chosen"
        announce([f"{source}: the measurement {chosen!r} is read; {others}"])

    readers = {name: _MeasurementReader(source, elements[name]) for name in elements if keep_all or name not in unlike}
    measurements = []
    with RootFiles() as files:
        histograms = Histograms(files, search_path)
        for name, reader in readers.items():
            harmless = {key: term for key, term in terms[name].items() if not term.changes_channels}
            measurements.append(reader.read(top, channels, histograms, harmless | shared_terms))
    return readers[chosen].model.declaration(measurements)


def load_all_measurements(path: str, measurement: str | None, mounts: Mapping[str, str]) -> DeclaredModel:
    """For a lossy conversion: no measurement is left out, even if its constraints have to change."""
    source = display_name(path)
    declaration = read_xml(read_text(path), source, Path(path).parent, measurement, mounts, keep_all=True)
    model = DeclaredModel.from_parts(declaration, source, measurement)
    announce(model.warnings)
    return model


class _MeasurementReader:
    """As in ROOT, each <Measurement> builds a whole model."""

    def __init__(self, source: str, element: Element) -> None:
        self.model = RootModel()
        self._source = source
        self._element = element

    def read(
        self, top: Element, channels: Sequence[_ChannelFile], histograms: Histograms, terms: Mapping[str, Term]
    ) -> Measurement:
        with inside(self._source):
            with inside(self._element):
                self._declare_lumi()
            for function in top.findall("Function"):
                with inside(function):
                    self._define_function(function)
        systematics = Systematics(self.model, terms)
        # Where definitions conflict, ROOT keeps that of the alphabetically first channel.
        for path, channel in sorted(channels, key=lambda file: file.element.get("Name", "")):
            with inside(path), inside(channel):
                ChannelReader(channel, self.model, histograms, systematics).read()
        self._put_our_names_in_formulas()
        with inside(self._source), inside(self._element):
            self._apply_param_settings()
        pois = [name for item in self._element.findall("POI") for name in words_in(item)]
        return self.model.measurement(self._element.attrib["Name"], pois)

    def _declare_lumi(self) -> None:
        lumi = number(self._element, "Lumi", 1.0)
        relative_error = number(self._element, "LumiRelErr", _DEFAULT_LUMI_ERROR)
        setting = Setting(
            name=LUMI,
            inits=(lumi,),
            bounds=((0.0, LUMI_TOP * lumi),),
            open_above=True,
            fixed=relative_error == 0,
            auxdata=(lumi,),
            sigmas=(lumi * relative_error if relative_error else 0.0,),
        )
        self.model.declare([ROOT_LUMI], setting)

    def _define_function(self, function: Element) -> None:
        """A dependent without numbers is a parameter or function that is defined elsewhere."""
        dependents = []
        for dependent, in_brackets in _DEPENDENT.findall(function.get("Dependents", "")):
            dependents.append(dependent)
            if in_brackets:
                numbers = [to_number(word, f"a value of {dependent!r}") for word in in_brackets.split(",")]
                self.model.declare([dependent], variable_setting(dependent, numbers))
        text = with_named_arguments(required(function, "Expression"), dependents)
        name = required(function, "Name")
        if divides_integers(parse(text)):
            announce([f"{self._source}: {INTEGER_DIVISION}: Function {name!r} = {shorten(text)}"])
        self.model.formulas[name] = text

    def _put_our_names_in_formulas(self) -> None:
        model = self.model

        def our_name(used: str) -> str:
            return quote(used if used in model.settings else model.label(used))

        for name, text in model.formulas.items():
            model.formulas[name] = replace_names(text, our_name)

    def _apply_param_settings(self) -> None:
        starts = {}
        fixed = []
        for setting in self._element.findall("ParamSetting"):
            for written in words_in(setting):
                root_name = self._root_name(written)
                if root_name is None:
                    continue
                if "Val" in setting.attrib:
                    starts[root_name] = number(setting, "Val")
                if flag(setting, "Const"):
                    fixed.append(root_name)
        self.model.set_starts(starts)
        self.model.set_fixed(fixed)

    def _root_name(self, written: str) -> str | None:
        known = self.model.components
        for name in (written, f"alpha_{written}"):  # pyhf also writes systematics without their prefix.
            if name in known:
                return name
        announce([f"{self._source}: a ParamSetting matches no parameter: {written!r}{suggest(written, known)}"])
        return None
