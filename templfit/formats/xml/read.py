"""HistFactory XML as a workspace document with the likelihood that ROOT's hist2workspace builds."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, choose, listing, shorten, suggest
from templfit.base.files import display_name, read_text
from templfit.base.jsontext import Document
from templfit.expression import divides_integers, parse, quote, replace_names
from templfit.formats.rootfile import RootFiles, RootHistogram
from templfit.formats.rootformulas import INTEGER_DIVISION, variable_setting, with_named_arguments
from templfit.formats.rootmodel import RootModel, gamma_names
from templfit.formats.xml.elements import constraint, find_file, flag, inside, number, parse_xml, required, to_number
from templfit.workspace.workspace import Workspace

# A systematic's kind of ConstraintTerm, and its RelativeUncertainty.
Terms = dict[str, tuple[str, float]]

# These change the channels, which all measurements of a workspace share.
_CHANNEL_TERMS = ("LogNormal", "Gamma", "NoConstraint")


def read_xml(
    text: str, source: str, folder: Path, measurement: str | None, mounts: Mapping[str, str], keep_all: bool = False
) -> Document:
    """ROOT takes paths from the working directory. They are also tried from the file's folder and those above.

    Measurements that need other channels than the chosen one are left out, or with ``keep_all`` get its channels.
    """
    top = parse_xml(text, source, "Combination")
    folders = [Path(), folder, *folder.resolve().parents[:2]]
    with inside(source):
        paths = [find_file(item.text or "(empty)", folders, mounts) for item in top.findall("Input")]
        elements = {required(item, "Name"): item for item in top.findall("Measurement")}
        if not paths or not elements:
            raise InputError("there must be an <Input> and a <Measurement>")
        chosen = choose("measurement", measurement or next(iter(elements)), elements)
        terms = {name: _constraint_terms(item) for name, item in elements.items()}
    channels = [(str(path), parse_xml(read_text(path), str(path), "Channel")) for path in paths]
    shared = _channel_terms(terms[chosen])
    odd = [name for name in elements if _channel_terms(terms[name]) != shared]
    if odd and keep_all:
        kinds = ", ".join(_CHANNEL_TERMS)
        announce([f"{source}: the measurements {listing(odd)} get the ConstraintTerms of {chosen!r} ({kinds})"])
    elif odd and measurement is None:
        others = f"{listing(odd)} have other constraints, and are read if chosen"
        announce([f"{source}: the measurement {chosen!r} is read; {others}"])
    built = {}
    with RootFiles() as files:
        reader = _Reader(source, files, folders, mounts)
        for name, element in elements.items():
            if keep_all or name not in odd:
                harmless = {key: term for key, term in terms[name].items() if term[0] not in _CHANNEL_TERMS}
                built[name] = reader.build(top, channels, element, harmless | shared)
    return built[chosen][0].document([config for _, config in built.values()])


def load_all_measurements(path: str, measurement: str | None, mounts: Mapping[str, str]) -> Workspace:
    """For a lossy conversion: no measurement is left out, even if its constraints have to change."""
    source = display_name(path)
    document = read_xml(read_text(path), source, Path(path).parent, measurement, mounts, keep_all=True)
    workspace = Workspace.from_json(document, source, measurement)
    announce(workspace.warnings)
    return workspace


def _constraint_terms(measurement: Element) -> Terms:
    terms: Terms = {}
    with inside(measurement):
        for term in measurement.findall("ConstraintTerm"):
            kind = choose("ConstraintTerm", required(term, "Type"), ("Gaussian", "Uniform", *_CHANNEL_TERMS))
            size = number(term, "RelativeUncertainty") if kind in ("LogNormal", "Gamma") else 1.0
            if not 1e-9 < size < 1e9:
                raise InputError(f"a {kind} ConstraintTerm needs a RelativeUncertainty above 0")
            terms.update(dict.fromkeys((term.text or "").split(), (kind, size)))
    return terms


def _channel_terms(terms: Terms) -> Terms:
    return {name: term for name, term in terms.items() if term[0] in _CHANNEL_TERMS}


class _Reader:
    def __init__(self, source: str, files: RootFiles, folders: Sequence[Path], mounts: Mapping[str, str]) -> None:
        self.source, self.files, self.folders, self.mounts = source, files, folders, mounts
        self.model = RootModel()
        self.terms: Terms = {}

    def build(
        self, top: Element, channels: list[tuple[str, Element]], measurement: Element, terms: Terms
    ) -> tuple[RootModel, Document]:
        model = self.model = RootModel()
        self.terms = terms
        with inside(self.source):
            with inside(measurement):
                self._read_lumi(measurement)
            for function in top.findall("Function"):
                with inside(function):
                    self._read_function(function)
        # Where definitions conflict, ROOT keeps that of the alphabetically first channel.
        for path, channel in sorted(channels, key=lambda pair: pair[1].get("Name", "")):
            with inside(path), inside(channel):
                self._read_channel(channel)
        for name, text in model.formulas.items():
            model.formulas[name] = replace_names(
                text, lambda used: quote(used if used in model.settings else model.label(used))
            )
        with inside(self.source), inside(measurement):
            for setting in measurement.findall("ParamSetting"):
                self._read_setting(setting)
        pois = [name for item in measurement.findall("POI") for name in (item.text or "").split()]
        return model, model.measurement(measurement.attrib["Name"], pois)

    def _read_lumi(self, measurement: Element) -> None:
        lumi, error = number(measurement, "Lumi", 1.0), number(measurement, "LumiRelErr", 0.1)
        width: Document = {"sigmas": [lumi * error]} if error else {"fixed": [True], "sigmas": [0.0]}
        self.model.declare(
            ["Lumi"], "lumi", inits=[lumi], bounds=[[0.0, 10 * lumi]], open_above=True, auxdata=[lumi], **width
        )

    def _read_function(self, function: Element) -> None:
        """A dependent without numbers is a parameter or function that is defined elsewhere."""
        dependents = []
        for name, inner in re.findall(r"([^,\s\[\]]+)\s*(?:\[([^\]]*)\])?", function.get("Dependents", "")):
            dependents.append(name)
            if inner:
                numbers = [to_number(word, f"a value of {name!r}") for word in inner.split(",")]
                self.model.declare([name], name, **variable_setting(numbers))
        text = with_named_arguments(required(function, "Expression"), dependents)
        if divides_integers(parse(text)):
            announce([f"{self.source}: {INTEGER_DIVISION}: Function {required(function, 'Name')!r} = {shorten(text)}"])
        self.model.formulas[required(function, "Name")] = text

    def _read_setting(self, setting: Element) -> None:
        model = self.model
        for name in (setting.text or "").split():
            # pyhf also writes systematics without their prefix.
            known = next((full for full in (name, f"alpha_{name}") if full in model.components), None)
            if known is None:
                announce(
                    [f"{self.source}: a ParamSetting matches no parameter: {name!r}{suggest(name, model.components)}"]
                )
            if known and "Val" in setting.attrib:
                model.adjust(known, "inits", number(setting, "Val"))
            if known and flag(setting, "Const"):
                model.adjust(known, "fixed", True)

    def _histogram(self, location: Mapping[str, str], like: RootHistogram | None = None) -> RootHistogram:
        if not (location.get("InputFile") and location.get("HistoName")):
            raise InputError("both InputFile and HistoName are needed")
        path = find_file(location["InputFile"], self.folders, self.mounts)
        found = self.files.histogram(path, f"{location.get('HistoPath', '').strip('/')}/{location['HistoName']}")
        if like and found.values.shape != like.values.shape:
            raise InputError(
                f"{location['HistoName']!r} has {found.values.shape} bins but the data have {like.values.shape}"
            )
        return found

    def _read_channel(self, channel: Element) -> None:
        name, config = required(channel, "Name"), channel.find("StatErrorConfig")
        if (
            element := next(
                (item for item in channel.findall("Data") if "Name" not in item.attrib), channel.find("Data")
            )
        ) is None:
            raise InputError("there is no <Data>; name a histogram to fit, which may be the expected yields")
        with inside(element):
            data = self._histogram(_location(channel.attrib, element))
        samples, carriers = [], list[tuple[Document, Array]]()
        for item in channel.findall("Sample"):
            with inside(item):
                location = _location(channel.attrib, item)
                nominal = self._histogram(location, data)
                samples.append(
                    {"name": required(item, "Name"), "data": nominal.values.ravel().tolist(), "modifiers": []}
                )
                self.model.modifiers.attach(samples[-1], "lumi", "lumi")
                for child in item:
                    with inside(child):
                        if child.tag != "StatError":
                            self._read_modifier(samples[-1], child, location, data)
                        elif flag(child, "Activate"):
                            relative = (
                                self._histogram(_location(location, child), data).values
                                if child.get("HistoName")
                                else None
                            )
                            errors = (
                                np.sqrt(np.abs(nominal.variances)) if relative is None else relative * nominal.values
                            )
                            carriers.append((samples[-1], errors.ravel()))
        if carriers:
            threshold = 0.05 if config is None else number(config, "RelErrorThreshold", 0.05)
            names = gamma_names(f"stat_{name}", data.values.shape)
            self.model.add_staterror(name, carriers, names, constraint(config, "Poisson"), threshold)
        self.model.add_channel(name, samples, data.values.ravel(), data.edges)

    def _read_modifier(self, sample: Document, item: Element, location: Mapping[str, str], data: RootHistogram) -> None:
        model, name = self.model, required(item, "Name")
        if item.tag == "NormFactor":
            if name not in model.formulas:
                bounds = [[number(item, "Low"), number(item, "High")]]
                name = model.declare(
                    [name], name, inits=[number(item, "Val")], bounds=bounds, fixed=[flag(item, "Const")]
                )
            model.modifiers.attach(sample, name, "lumi" if name == "lumi" else "normfactor")
        elif item.tag == "OverallSys":
            if driver := self._driver(name, True):
                model.modifiers.attach(
                    sample, driver, "normsys", {"hi": number(item, "High"), "lo": number(item, "Low")}
                )
        elif item.tag == "HistoSys":
            sides = {
                key: self._histogram(_side_location(location, item, side), data).values.ravel().tolist()
                for key, side in (("hi_data", "High"), ("lo_data", "Low"))
            }
            model.modifiers.attach(sample, self._driver(name, False), "histosys", sides)
        else:
            names, needed = gamma_names(name, data.values.shape), item.tag == "ShapeSys" or item.get("HistoName")
            values = self._histogram(_location(location, item), data).values.ravel() if needed else np.ones(len(names))
            if item.tag == "ShapeSys":
                model.add_shapesys(sample, name, names, values, constraint(item, "Gaussian"))
            else:
                model.add_shapefactor(sample, name, names, values.tolist(), flag(item, "Const"))

    def _driver(self, name: str, overall: bool) -> str:
        """The parameter or formula that a systematic's interpolation is fed; empty if it is removed."""
        model, (kind, size) = self.model, self.terms.get(name, ("Gaussian", 1.0))
        if overall and kind == "NoConstraint":
            return ""
        if overall and kind == "Gamma":
            gamma = {"constraint": "gamma", "auxdata": [size**-2], "factors": [size**-2]}
            beta = model.declare(
                [f"beta_{name}"], f"beta_{name}", inits=[1.0], bounds=[[0.0, 10.0]], open_above=True, **gamma
            )
            model.formulas[f"{name}#pull"] = f"({quote(beta)} - 1) / {size!r}"
            return f"{name}#pull"
        alpha = model.systematic(f"alpha_{name}")
        if kind in ("Uniform", "LogNormal"):
            model.settings[alpha].update(
                constraint="gaussian", auxdata=[0.0], sigmas=[100.0 if kind == "Uniform" else 1.0]
            )
        if kind == "Uniform":
            model.state_bounds(alpha, model.settings[alpha]["bounds"])  # The range is what defines a flat prior.
        if overall and kind == "LogNormal":
            model.formulas[f"{name}#pull"] = f"({1 + size!r}^{quote(alpha)} - 1) / {size!r}"
            return f"{name}#pull"
        return alpha


def _location(parent: Mapping[str, str], element: Element) -> dict[str, str]:
    """The file and path are inherited; the histogram's name is not."""
    return _inherit(parent, element.attrib)


def _side_location(parent: Mapping[str, str], element: Element, side: str) -> dict[str, str]:
    """Where the "High" or "Low" histogram of a HistoSys is."""
    written = {key.removesuffix(side): value for key, value in element.attrib.items() if key.endswith(side)}
    return _inherit(_location(parent, element), written)


def _inherit(parent: Mapping[str, str], written: Mapping[str, str]) -> dict[str, str]:
    """An empty path is the file's top folder, and so is not inherited."""
    return {
        "InputFile": written.get("HistoFile") or written.get("InputFile") or parent.get("InputFile", ""),
        "HistoPath": written.get("HistoPath", parent.get("HistoPath", "")),
        "HistoName": written.get("HistoName", ""),
    }
