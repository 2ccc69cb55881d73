"""Telling the format of an input, and handing it to its reader. Each reader is imported only when it is needed."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

from templfit.base import jsontext
from templfit.base.errors import InputError, located
from templfit.base.files import ROOT_MAGIC, PathLike, decode, display_name, inside_archive, read_bytes
from templfit.base.jsontext import Json, JsonObject
from templfit.formats.datacard.options import Adjustments, CardOptions, PhysicsChoice
from templfit.model import coding
from templfit.model.declaration import Declaration
from templfit.model.declared_model import DeclaredModel

Source = PathLike | Mapping[str, object] | DeclaredModel

_XML_START = re.compile(r"\s*<(\?xml|!|Combination|Channel)")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]]|$)')  # A card's title, too, may start with a bracket.


class PyhfModel(Protocol):
    """A ``pyhf.Model``, for annotations that do without pyhf."""

    def logpdf(self, pars: object, data: object) -> object: ...


def is_pyhf_model(source: object) -> bool:
    pyhf = sys.modules.get("pyhf")  # Whoever has such a model has imported it.
    return pyhf is not None and isinstance(source, pyhf.Model)


@dataclass(frozen=True)
class ReadOptions:
    """As ``templfit.load`` describes them."""

    measurement: str | None = None
    mass: float | None = None
    maps: Sequence[str] = ()
    keywords: Mapping[str, str] = field(default_factory=dict)
    mounts: Mapping[str, PathLike] = field(default_factory=dict)
    pdf: str | None = None
    dataset: str | None = None
    workspace: str | None = None
    snapshot: str | None = None
    physics: PhysicsChoice | None = None
    adjustments: Adjustments = field(default_factory=Adjustments)


def card_options(
    mass: float | None = None,
    maps: Sequence[str] = (),
    keywords: Mapping[str, str] | None = None,
    physics_model: object = None,
    physics_options: Sequence[str] = (),
    higgs_tables: PathLike | None = None,
) -> ReadOptions:
    """Without a physics model, its options are maps."""
    if physics_model is None:
        return ReadOptions(mass=mass, maps=[*maps, *physics_options], keywords=keywords or {})
    if maps:
        raise InputError("give either maps or a physics model, whose options may be maps")
    physics = PhysicsChoice(physics_model, physics_options, higgs_tables)
    return ReadOptions(mass=mass, keywords=keywords or {}, physics=physics)


class Input(NamedTuple):
    """What was read. JSON may be anything yet, and a declaration has not been checked as a model."""

    content: Json | Declaration | DeclaredModel
    name: str  # for messages
    folder: Path = Path()  # where the paths inside it start


def read_source(source: Source | PyhfModel, options: ReadOptions | None = None) -> Input:
    options = options or ReadOptions()
    if isinstance(source, DeclaredModel):
        _refuse_choices(options, source.source)
        _refuse_physics(options, source.source)
        return Input(source, source.source)
    if isinstance(source, str | os.PathLike):
        return _read_file(inside_archive(source, patchset=False), options)
    document, name = read_json(source, "the workspace")
    return Input(_from_json(document, name, Path(), options), name)


def read_json(source: object, what: str) -> tuple[Json, str]:
    """JSON that nobody else holds, from a file or from the caller's objects; and its name for messages."""
    if isinstance(source, str | os.PathLike):
        return jsontext.read(source), display_name(source)
    return jsontext.private_copy(source, what), what


def _read_file(path: PathLike, options: ReadOptions) -> Input:
    raw = read_bytes(path)
    name = display_name(path)
    folder = Path(path).parent
    if raw.startswith(ROOT_MAGIC):
        return Input(_from_root(raw, name, options), name, folder)
    text = decode(raw, name)
    if name.endswith(".xml") or _XML_START.match(text):
        return Input(_from_xml(text, name, folder, options), name, folder)
    if name.removesuffix(".gz").endswith(".json") or _JSON_START.match(text):
        return Input(_from_json(jsontext.parse(text, name), name, folder, options), name, folder)
    # A card may start with any title, so it is what remains.
    return Input(_from_datacard(text, name, folder, options), name, folder)


def _from_root(raw: bytes, name: str, options: ReadOptions) -> Declaration | DeclaredModel:
    from templfit.formats.packed_workspace import unpack

    _refuse_physics(options, name)
    for what, given in (("maps", options.maps), ("keywords", options.keywords)):
        if given:
            raise InputError(f"{name}: {what} apply only to datacards")
    packed = unpack(raw, name, options.workspace, options.measurement)
    if packed is None:
        return _from_rooworkspace(raw, name, options)
    _refuse_choices(replace(options, workspace=None, snapshot=None), name)
    return packed.at(options.snapshot, options.mass)


def _from_rooworkspace(raw: bytes, name: str, options: ReadOptions) -> Declaration:
    from templfit.formats.roofit.read import read_rooworkspace
    from templfit.formats.roofit.stored.choosing import Wishes, choose_likelihood
    from templfit.formats.rootobjects.file import StoredFile

    wishes = Wishes(
        options.workspace, options.measurement, options.pdf, options.dataset, options.snapshot, options.mass
    )
    choice = choose_likelihood(StoredFile(raw), name, wishes)
    with located(name):
        return read_rooworkspace(choice)


def _from_xml(text: str, name: str, folder: Path, options: ReadOptions) -> Declaration:
    from templfit.formats.xml.read import read_xml

    _refuse_choices(options, name)
    _refuse_physics(options, name)
    local_folders = {named: os.fspath(local) for named, local in options.mounts.items()}
    return read_xml(text, name, folder, options.measurement, local_folders)


def _from_datacard(text: str, name: str, folder: Path, options: ReadOptions) -> Declaration:
    from templfit.formats.datacard.read import read_datacard

    _refuse_choices(options, name)
    chosen = CardOptions(options.mass, options.maps, options.keywords, options.physics, options.adjustments)
    return read_datacard(text, name, folder, chosen)


def _from_json(document: Json, name: str, folder: Path, options: ReadOptions) -> Json | Declaration:
    _refuse_physics(options, name)
    if options.maps:
        raise InputError(f"{name}: maps apply only to datacards")
    if isinstance(document, dict) and _is_hs3(document):
        from templfit.formats.hs3.read import read_hs3

        _refuse_workspace(options, name)
        return read_hs3(document, name, options.measurement, options.pdf, options.dataset, options.snapshot)
    _refuse_choices(options, name)
    if isinstance(document, dict) and _names_event_files(document):
        from templfit.formats.columns import with_events_read

        return with_events_read(coding.decode(document, name), folder, name)
    return document


def _is_hs3(document: JsonObject) -> bool:
    metadata = document.get("metadata")
    return isinstance(metadata, dict) and "hs3_version" in metadata


def _names_event_files(document: JsonObject) -> bool:
    channels = document.get("unbinned")
    return isinstance(channels, list) and any(isinstance(item, dict) and "source" in item for item in channels)


def _refuse_choices(options: ReadOptions, name: str) -> None:
    _refuse_workspace(options, name)
    for what, given in (("pdf", options.pdf), ("dataset", options.dataset), ("snapshot", options.snapshot)):
        if given is not None:
            raise InputError(f"{name}: a {what} can be chosen only from an HS3 file or a RooWorkspace")


def _refuse_physics(options: ReadOptions, name: str) -> None:
    if options.physics is not None:
        raise InputError(f"{name}: a physics model applies only to datacards")


def _refuse_workspace(options: ReadOptions, name: str) -> None:
    if options.workspace is not None:
        raise InputError(f"{name}: a workspace can be chosen only from a ROOT file")


def is_combination(content: Json | Declaration | DeclaredModel) -> bool:
    return isinstance(content, dict) and "inputs" in content and "channels" not in content
