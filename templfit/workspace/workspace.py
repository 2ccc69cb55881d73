"""The workspace: a checked, immutable statement of a model and its data."""

import hashlib
import json
from collections.abc import Container, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from templfit.base import jsontext
from templfit.base.arguments import check_methods
from templfit.base.errors import Findings, InputError, announce, choose, counted, listing, suggest
from templfit.base.files import PathLike
from templfit.base.jsontext import Document
from templfit.base.lists import as_list
from templfit.base.schema import check_schema
from templfit.base.tables import Displayed, Table, first_rows
from templfit.model.channels import Channel, check_unique, read_channels
from templfit.model.declared import declare
from templfit.model.events import Column, column_digest, with_stand_ins
from templfit.model.extensions import version_of
from templfit.model.pdf_trees import channel_pdfs, walk

if TYPE_CHECKING:
    from templfit.likelihood.model import Model

MAX_PARAMETERS = 10_000_000


def measurement_index(document: Any, name: str | None, source: str) -> int:
    """The position of the named measurement, or of the first."""
    if name is None:
        return 0
    listed = document.get("measurements") if isinstance(document, dict) else None
    names = [str(item.get("name")) for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    if name not in names:
        raise InputError(f"{source}: there is no measurement {name!r}, only {listing(names)}{suggest(name, names)}")
    return names.index(name)


def _without_known(document: Any, known: Container[int]) -> Any:
    """For the schema check, samples that have passed it before are cut down to their names."""
    try:
        stub = {"data": [0], "modifiers": []}
        samples = [
            [{"name": s["name"], **stub} if id(s) in known else s for s in c["samples"]] for c in document["channels"]
        ]
        if not all(isinstance(c["samples"], list) for c in document["channels"]):
            return document
        return {
            **document,
            "channels": [{**c, "samples": own} for c, own in zip(document["channels"], samples, strict=True)],
        }
    except (TypeError, KeyError):
        return document


@check_methods
class Workspace(Displayed):
    """Channels, samples, modifiers, observations and measurements. Get one from ``templfit.load``.

    The workspace owns ``document``: workspaces derived from it share its parts, so it is never changed.
    """

    def __init__(
        self, document: Any, source: str, measurement: str | None = None, parents: Sequence["Workspace"] = ()
    ) -> None:
        known = {
            id(sample.spec): sample for parent in parents for channel in parent.channels for sample in channel.samples
        }
        if isinstance(document, dict) and "unbinned" in document:
            document = {"channels": [], "observations": [], **document}
        plain = with_stand_ins(document, lambda column: [] if isinstance(column, Column) else column)
        check_schema(_without_known(plain, known) if known else plain, "workspace", source)
        findings = Findings(source)
        check_unique(document["measurements"], "measurement", "", findings)
        chosen = document["measurements"][measurement_index(document, measurement, source)]
        self.document, self.source = document, source
        self._digests: dict[str, str] = {}
        self.measurement: str = chosen["name"]
        self.config: Document = chosen["config"]
        self.channels: tuple[Channel, ...] = read_channels(document, known, findings)
        self.unbinned: list[Document] = document.get("unbinned", [])
        self.declared = declare(self.channels, document, self.config, findings)
        self._check_names(findings)
        findings.raise_faults()
        if measurement is None and len(document["measurements"]) > 1:
            findings.oddity("there are several measurements, and the first is used", repr(self.measurement))
        self.warnings = findings.warnings()

    def _check_names(self, findings: Findings) -> None:
        sets = self.declared.sets
        if sum(item.size for item in sets.values()) > MAX_PARAMETERS:
            findings.fault("", f"more parameters than the limit of {MAX_PARAMETERS:,}")
        # Published workspaces keep a lumi setting without the modifier, and the POI's without the signal.
        unused = [name for name in self.unused_settings() if name != "lumi" and name not in self.pois]
        for count, name in enumerate(unused):
            hint = suggest(name, sets) if count < 3 else ""
            findings.oddity("a setting matches no parameter and is not used", f"{name!r}{hint}")
        for group, members in self.document.get("groups", {}).items():
            for name in members:
                if name not in sets:
                    findings.fault(f"group {group!r}", f"there is no parameter {name!r}{suggest(name, sets)}")

    def warn(self, notes: Sequence[str]) -> None:
        """For its maker: add warnings about what went into it."""
        self.warnings += tuple(notes)
        announce(notes)

    def unused_settings(self) -> list[str]:
        return [item["name"] for item in self.config["parameters"] if item["name"] not in self.declared.sets]

    @property
    def pois(self) -> tuple[str, ...]:
        """The parameters of interest that the measurement names."""
        poi = self.config["poi"]
        return tuple(filter(None, as_list(poi)))

    def model(
        self,
        *,
        measurement: str | None = None,
        poi: str | Sequence[str] | None = None,
        mask: str | Sequence[str] = (),
        blind: str | Sequence[str] = (),
    ) -> "Model":
        """Compile the likelihood.

        ``mask`` names channels, or bins as in "signal:0,3-5", that are predicted but not fitted. ``blind`` names
        channels or bins whose data, and parameters whose fitted values, no result may show.
        """
        from templfit.likelihood.compiling import compile_model  # reading and editing need no SciPy

        workspace = self if measurement is None else Workspace(self.document, self.source, measurement, [self])
        return compile_model(workspace, poi=poi, mask=mask, blind=blind)

    def derive(self, document: Any, source: str | None = None) -> "Workspace":
        """A workspace for an edited document, which may share unchanged parts with this one."""
        listed = document.get("measurements") if isinstance(document, dict) else None
        kept = isinstance(listed, list) and any(
            isinstance(m, dict) and m.get("name") == self.measurement for m in listed
        )
        return Workspace(document, source or self.source, self.measurement if kept else None, [self])

    def to_dict(self) -> Document:
        """A copy of the document, marked as plain pyhf JSON if it uses no extension."""
        for place, pdf, _ in (item for channel in self.channel_specs for item in channel_pdfs(channel)):
            if any(part["type"] == "python" for part in walk(pdf)):
                raise InputError(f"{self.source}: {place}: a Python function cannot go into a file; use a formula")
        document: Document = jsontext.private_copy({**self.document, "version": version_of(self.document)})
        return document

    def save(self, path: PathLike) -> None:
        jsontext.write(path, self.to_dict())

    def digest(self, algorithm: str = "sha256") -> str:
        """A hash of the document, equal to pyhf's."""
        choose("algorithm", algorithm, sorted(name for name in hashlib.algorithms_guaranteed if "shake" not in name))
        if algorithm not in self._digests:
            text = json.dumps(
                with_stand_ins(self.document, column_digest), sort_keys=True, ensure_ascii=False, check_circular=False
            )
            self._digests[algorithm] = hashlib.new(algorithm, text.encode()).hexdigest()
        return self._digests[algorithm]

    @property
    def channel_specs(self) -> list[Document]:
        """The binned channels, then the unbinned ones."""
        return [*self.document["channels"], *self.unbinned]

    def extent(self) -> str:
        bins = [counted(sum(channel.bins for channel in self.channels), "bin")] * bool(self.channels)
        return ", ".join(
            [
                counted(len(self.channel_specs), "channel"),
                *bins,
                *[f"{len(self.unbinned)} unbinned"] * bool(self.unbinned),
            ]
        )

    def tables(self) -> Iterator[Table]:
        """Without the data, which may be blinded."""
        binned = ([item.name, item.bins, listing([sample.name for sample in item.samples])] for item in self.channels)
        unbinned = ([spec["name"], "unbinned", spec["pdf"]["type"]] for spec in self.unbinned)
        title = f"Workspace from {self.source}: {self.extent()}; POI: {listing(self.pois) or 'none'}"
        yield Table(title, ["channel", "bins", "samples"], first_rows(chain(binned, unbinned), len(self.channel_specs)))
