"""A workspace's JSON inside a ROOT file, with its snapshots. It stands in for the RooWorkspace of Combine's scripts."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from templfit.base import jsontext
from templfit.base.errors import InputError, choose, located
from templfit.edit.configure import Changes, with_changes
from templfit.formats.rootoutput.read import read_texts
from templfit.formats.rootoutput.values import Text
from templfit.model.declared_model import DeclaredModel

MASS = "MH"
_START = '{"templfit_workspace":'


class Snapshot(msgspec.Struct, frozen=True):
    values: dict[str, float]  # by label
    fixed: dict[str, bool]
    masked: dict[str, bool]  # by channel
    measured: dict[str, float] = {}  # the auxiliary data of constraints

    @classmethod
    def of(cls, workspace: DeclaredModel, values: Mapping[str, float]) -> "Snapshot":
        components = workspace.declared.components.items()
        fixed = {label: item.fixed[index] for label, (item, index) in components}
        measured = {label: float(item.auxdata[index]) for label, (item, index) in components if item.auxdata}
        whole = (channel for channel in workspace.all_channels if not isinstance(channel.masked, tuple))
        return cls(dict(values), fixed, {channel.name: bool(channel.masked) for channel in whole}, measured)


@dataclass(frozen=True)
class PackedWorkspace:
    workspace: DeclaredModel
    snapshots: Mapping[str, Snapshot] = field(default_factory=dict)
    switches: Mapping[str, str] = field(default_factory=dict)  # by channel, the name of what masks it
    has_background_model: bool = True  # whether plain toys leave out the signal processes
    is_plain_counting: bool = False  # whether its card has no shapes line

    def as_text(self) -> Text:
        snapshots = msgspec.to_builtins(dict(self.snapshots))
        document = _Document(
            self.workspace.to_dict(), snapshots, dict(self.switches), self.has_background_model, self.is_plain_counting
        )
        return Text(jsontext.compact(msgspec.structs.asdict(document)).decode())

    def restoring(self, snapshot: str | None) -> Changes:
        if snapshot is None:
            return Changes()
        if not self.snapshots:
            raise InputError(f"{self.workspace.source}: there is no snapshot {snapshot!r}, nor any other")
        with located(self.workspace.source):
            stored = self.snapshots[choose("snapshot", snapshot, self.snapshots)]
        return Changes(values=stored.values, fixed=stored.fixed, masked=stored.masked, measured=stored.measured)

    def at(self, snapshot: str | None, mass: float | None) -> DeclaredModel:
        restored = with_changes(self.workspace, self.restoring(snapshot))
        return restored if mass is None else with_changes(restored, Changes(values={MASS: mass}))


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    templfit_workspace: object
    snapshots: dict[str, Snapshot]
    switches: dict[str, str]
    has_background_model: bool
    is_plain_counting: bool = False


def packed_texts(file: bytes, source: str) -> dict[str, str]:
    """The JSON of each such workspace in a ROOT file."""
    return {name: text for name, text in read_texts(file, source).items() if text.startswith(_START)}


def unpack(file: bytes, source: str, name: str | None, measurement: str | None = None) -> PackedWorkspace | None:
    """None if the file has no such workspace. Without a ``name``, it is the first."""
    texts = packed_texts(file, source)
    if not texts:
        return None
    with located(source):
        text = texts[choose("workspace", name or next(iter(texts)), texts)]
    try:
        document = msgspec.json.decode(text, type=_Document)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InputError(f"{source}: the workspace is damaged: {error}") from None
    workspace = DeclaredModel.from_json(document.templfit_workspace, source, measurement)
    return PackedWorkspace(
        workspace, document.snapshots, document.switches, document.has_background_model, document.is_plain_counting
    )
