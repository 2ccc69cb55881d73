"""Members of .tar.gz and .zip archives, read in place. A member is addressed as ``archive.tar.gz/folder/name.json``.

fsspec's file systems are not used here: they index a whole archive, of any size, before they open one member.
"""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, NamedTuple

from templfit.base.errors import InputError, listing, suggest

MAX_MEMBERS = 100_000
MAX_TAR_BYTES = 2**32


class Member(NamedTuple):
    name: str
    size: int  # as the archive states it; no more is ever read
    read: Callable[[], bytes]


def _in_zip(archive: zipfile.ZipFile) -> Iterator[Member]:
    for entry in archive.infolist()[:MAX_MEMBERS]:
        if not entry.is_dir():
            yield Member(str(PurePosixPath(entry.filename)), entry.file_size, partial(archive.read, entry))


def _in_tar(archive: tarfile.TarFile, source: str) -> Iterator[Member]:
    def read(entry: tarfile.TarInfo) -> bytes:
        return (archive.extractfile(entry) or io.BytesIO()).read()

    for entry in islice(archive, MAX_MEMBERS):
        if entry.offset_data + entry.size > MAX_TAR_BYTES:
            raise InputError(f"{source}: unpacks to more than the limit of {MAX_TAR_BYTES // 2**30} GiB")
        if entry.isfile():
            yield Member(str(PurePosixPath(entry.name)), entry.size, partial(read, entry))


@contextmanager
def members(stream: IO[bytes], source: str) -> Iterator[Iterator[Member]]:
    """The files in an archive, which can be read within the block."""
    try:
        if source.endswith(".zip"):
            with zipfile.ZipFile(stream) as zip_archive:
                yield _in_zip(zip_archive)
        else:
            with tarfile.open(fileobj=stream) as tar_archive:
                yield _in_tar(tar_archive, source)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, RuntimeError, OSError):
        raise InputError(f"{source}: cannot be read as an archive") from None


def named_member(listed: Iterable[Member], source: str, name: str) -> Member:
    seen = []
    for member in listed:
        if member.name == name:
            return member
        seen.append(member.name)
    raise InputError(f"{source}: there is no member {name!r}{suggest(name, seen)}")


def _base_name(member: Member) -> str:
    return PurePosixPath(member.name).name.lower()


def usual_member(listed: Iterable[Member], source: str, patchset: bool) -> Member:
    """An archive's only patchset, or its only workspace, going by the names that HEPData records use."""
    documents: dict[str, Member] = {}
    for member in listed:
        if member.name.endswith((".json", ".json.gz")):
            documents.setdefault(member.name, member)
    visible = [member for member in documents.values() if not _base_name(member).startswith(".")]
    if patchset:
        candidates = [member for member in visible if "patchset" in _base_name(member)]
    else:
        candidates = [member for member in visible if "patch" not in _base_name(member)]
    candidates = [member for member in candidates if "bkg" in _base_name(member)] or candidates
    if len(candidates) != 1:
        held = listing([member.name for member in candidates] or list(documents)) or "no JSON"
        raise InputError(f"{source}: name the member to read, as in {source}/NAME; it holds {held}")
    return candidates[0]
