"""The channels of a workspace, checked against each other and against the observations."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import Findings, suggest
from templfit.base.jsontext import Document
from templfit.model.events import check_events, check_pdfs
from templfit.model.samples import MAX_MAGNITUDE, Sample, read_analytic_sample, read_sample

MAX_BINS = 5_000_000


@dataclass(frozen=True, eq=False)
class Channel:
    spec: Document
    samples: tuple[Sample, ...]
    observed: Array
    errors: Array  # of the observed counts, where they are Gaussian; otherwise 0

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def bins(self) -> int:
        return len(self.observed)

    @property
    def masked(self) -> Array:
        """Which bins are left out of the likelihood."""
        choice = self.spec.get("masked", False)
        return np.isin(np.arange(self.bins), choice) if isinstance(choice, list) else np.full(self.bins, choice)

    def place(self, sample: Sample, modifier: str | None = None) -> str:
        return f"channel {self.name!r}, sample {sample.name!r}" + (f", modifier {modifier!r}" if modifier else "")


def check_unique(items: Iterable[Document], what: str, place: str, findings: Findings) -> None:
    for name, count in Counter(item["name"] for item in items).items():
        if count > 1:
            findings.fault(place, f"the {what} {name!r} is listed {count} times")


def read_channels(document: Document, known: Mapping[int, Sample], findings: Findings) -> tuple[Channel, ...]:
    """The channels in file order. ``known`` has samples that were read before, by the identity of their spec."""
    specs = document["channels"]
    if not specs and not document.get("unbinned"):
        findings.fault("channels", "the list is empty")
    if sum(_axis_bins(spec) or len(spec["samples"][0]["data"]) for spec in specs) > MAX_BINS:
        findings.fault("", f"more bins than the limit of {MAX_BINS:,}")
        findings.raise_faults()
    check_unique([*specs, *document.get("unbinned", [])], "channel", "", findings)
    for spec in document.get("unbinned", []):
        check_events(spec, findings)
    check_unique(document["observations"], "observation", "", findings)
    observations = {item["name"]: item for item in document["observations"]}
    names = {spec["name"] for spec in specs}
    unmatched = [name for name in observations if name not in names]
    for name in unmatched:
        findings.oddity("an observation matches no channel and is not used", repr(name))
    channels = []
    for spec in specs:
        place = f"channel {spec['name']!r}"
        if spec["name"] not in observations:
            findings.fault(place, f"there is no observation of this name{suggest(spec['name'], unmatched)}")
        channels.append(_read_channel(spec, observations.get(spec["name"], {}), known, findings))
    return tuple(channels)


def _axis_bins(spec: Document) -> int:
    return math.prod(len(axis["edges"]) - 1 for axis in spec["axes"]) if "axes" in spec else 0


def _read_channel(spec: Document, observation: Document, known: Mapping[int, Sample], findings: Findings) -> Channel:
    place, counts, errors = f"channel {spec['name']!r}", observation.get("data"), observation.get("errors")
    check_pdfs(spec, findings)
    check_unique(spec["samples"], "sample", place, findings)
    # The majority decides the bin count, so that the message blames the odd one out.
    lengths = [len(sample["data"]) for sample in spec["samples"] if "pdf" not in sample] + (
        [len(counts)] if counts else []
    )
    bins = Counter(lengths or [1]).most_common(1)[0][0]
    samples = []
    for item in spec["samples"]:
        where = f"{place}, sample {item['name']!r}"
        if "pdf" in item:
            samples += read_analytic_sample(item, spec, bins, where, findings)
            continue
        if len(item["data"]) != bins:
            findings.fault(where, f"data has {len(item['data'])} bins but the channel has {bins}")
            continue
        samples.append(known.get(id(item)) or read_sample(item, where, findings))
        if min(item["data"]) < 0 and "floor" not in item:
            findings.oddity("a sample has a negative yield", f"{where}, bin {samples[-1].nominal.argmin()}")
    if counts and len(counts) != bins:
        findings.fault(place, f"the observation has {len(counts)} bins but the channel has {bins}")
    elif errors:
        if len(errors) != bins or min(errors) <= 0:
            findings.fault(place, f"the observation needs {bins} errors above 0")
    elif counts and not 0 <= min(counts) <= max(counts) <= MAX_MAGNITUDE:
        index = next(index for index, count in enumerate(counts) if not 0 <= count <= MAX_MAGNITUDE)
        findings.fault(f"{place}, bin {index}", f"the observed count {counts[index]:g} is negative or too large")
    _check_binning(spec, bins, findings)
    return Channel(
        spec,
        tuple(samples),
        *(np.array(own if own and len(own) == bins else np.zeros(bins), float) for own in (counts, errors)),
    )


def _check_binning(spec: Document, bins: int, findings: Findings) -> None:
    place, edges = f"channel {spec['name']!r}", [axis["edges"] for axis in spec.get("axes", [])]
    if (size := _axis_bins(spec)) not in (0, bins):
        findings.fault(place, f"the axes have {size} bins but the channel has {bins}")
    if any((np.diff(axis) <= 0).any() for axis in edges):
        findings.fault(place, "bin edges must increase")
    if isinstance(masked := spec.get("masked"), list) and max(masked, default=0) >= bins:
        findings.fault(place, f"the masked bin {max(masked)} does not exist; bins count from 0 to {bins - 1}")
