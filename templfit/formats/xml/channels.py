"""A <Channel> with its samples and their modifiers."""

from xml.etree.ElementTree import Element

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.formats.drafts import SampleDraft
from templfit.formats.rootfile import RootHistogram
from templfit.formats.rootmodel import Carrier, RootModel, gamma_names
from templfit.formats.xml.elements import constraint, flag, inside, number, required
from templfit.formats.xml.locations import Histograms, Location
from templfit.formats.xml.systematics import Systematics
from templfit.model.measurements import Setting
from templfit.model.modifiers import HistoSys, Lumi, NormFactor, NormSys
from templfit.model.modifiers.histosys import HistoSysData
from templfit.model.modifiers.lumi import LUMI
from templfit.model.modifiers.normsys import NormSysData

_DEFAULT_THRESHOLD = 0.05  # ROOT fixes the staterror of a bin whose relative error is below this.


class ChannelReader:
    """Adds one channel to the model."""

    def __init__(self, channel: Element, model: RootModel, histograms: Histograms, systematics: Systematics) -> None:
        self._channel = channel
        self._model = model
        self._histograms = histograms
        self._systematics = systematics
        self._name = required(channel, "Name")
        self._location = Location().of_child(channel)
        self._data = self._read_data()
        self._carriers: list[Carrier] = []

    def read(self) -> None:
        samples = []
        for element in self._channel.findall("Sample"):
            with inside(element):
                samples.append(self._sample(element))
        if self._carriers:
            self._add_staterror()
        self._model.add_channel(self._name, samples, self._data.values.ravel(), self._data.edges)

    def _read_data(self) -> RootHistogram:
        """Data with a name are additional, unless there are no others."""
        listed = self._channel.findall("Data")
        if not listed:
            raise InputError("there is no <Data>; name a histogram to fit, which may be the expected yields")
        element = next((item for item in listed if "Name" not in item.attrib), listed[0])
        with inside(element):
            return self._histograms.read(self._location.of_child(element))

    def _values(self, location: Location) -> Array:
        return self._histograms.read(location, binned_like=self._data).values.ravel()

    def _gamma_names(self, stem: str) -> list[str]:
        return gamma_names(stem, self._data.values.shape)

    def _sample(self, element: Element) -> SampleDraft:
        location = self._location.of_child(element)
        nominal = self._histograms.read(location, binned_like=self._data)
        sample = self._model.new_sample(required(element, "Name"), nominal.values.ravel().tolist())
        sample.attach(Lumi(name=LUMI, data=None))  # ROOT does so whatever NormalizeByTheory says.
        for child in element:
            with inside(child):
                match child.tag:
                    case "NormFactor":
                        self._normfactor(sample, child)
                    case "OverallSys":
                        self._overallsys(sample, child)
                    case "HistoSys":
                        self._histosys(sample, child, location)
                    case "ShapeSys":
                        self._shapesys(sample, child, location)
                    case "ShapeFactor":
                        self._shapefactor(sample, child, location)
                    case "StatError" if flag(child, "Activate"):
                        self._carriers.append(Carrier(sample, self._stat_errors(nominal, child, location)))
        return sample

    def _normfactor(self, sample: SampleDraft, element: Element) -> None:
        name = required(element, "Name")
        if name not in self._model.formulas:
            bounds = (number(element, "Low"), number(element, "High"))
            start = number(element, "Val")
            setting = Setting(name=name, inits=(start,), bounds=(bounds,), fixed=flag(element, "Const"))
            name = self._model.declare([name], setting)
        kind = Lumi if name == LUMI else NormFactor
        sample.attach(kind(name=name, data=None))

    def _overallsys(self, sample: SampleDraft, element: Element) -> None:
        if driver := self._systematics.overallsys_driver(required(element, "Name")):
            factors = NormSysData(hi=number(element, "High"), lo=number(element, "Low"))
            sample.attach(NormSys(name=driver, data=factors))

    def _histosys(self, sample: SampleDraft, element: Element, location: Location) -> None:
        name = required(element, "Name")
        up = self._values(location.of_side(element, "High"))
        down = self._values(location.of_side(element, "Low"))
        templates = HistoSysData(hi_data=tuple(up.tolist()), lo_data=tuple(down.tolist()))
        sample.attach(HistoSys(name=self._systematics.histosys_driver(name), data=templates))

    def _shapesys(self, sample: SampleDraft, element: Element, location: Location) -> None:
        name = required(element, "Name")
        widths = self._values(location.of_child(element))
        self._model.add_shapesys(sample, name, self._gamma_names(name), widths, constraint(element, "Gaussian"))

    def _shapefactor(self, sample: SampleDraft, element: Element, location: Location) -> None:
        name = required(element, "Name")
        root_names = self._gamma_names(name)
        starts = np.ones(len(root_names))
        if element.get("HistoName"):
            starts = self._values(location.of_child(element))
        self._model.add_shapefactor(sample, name, root_names, starts.tolist(), flag(element, "Const"))

    def _stat_errors(self, nominal: RootHistogram, element: Element, location: Location) -> Array:
        """Absolute. They are those of the nominal histogram, unless another one has relative errors."""
        if element.get("HistoName"):
            return self._values(location.of_child(element)) * nominal.values.ravel()
        return np.sqrt(np.abs(nominal.variances)).ravel()

    def _add_staterror(self) -> None:
        config = self._channel.find("StatErrorConfig")
        if config is None:
            config = Element("StatErrorConfig")
        threshold = number(config, "RelErrorThreshold", _DEFAULT_THRESHOLD)
        root_names = self._gamma_names(f"stat_{self._name}")
        self._model.add_staterror(self._name, self._carriers, root_names, constraint(config, "Poisson"), threshold)
