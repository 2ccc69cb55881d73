"""Members of .tar.gz and .zip archives, read in place. A member is addressed as ``archive.tar.gz/folder/name.json``."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from templfit.base.errors import InputError, listing, suggest

MAX_MEMBERS = 100_000
MAX_TAR_BYTES = 2**32


def _members(
    archive: tarfile.TarFile | zipfile.ZipFile, path: Path
) -> Iterator[tuple[str, tarfile.TarInfo | zipfile.ZipInfo]]:
    listed: Iterable[tarfile.TarInfo | zipfile.ZipInfo] = (
        archive.infolist() if isinstance(archive, zipfile.ZipFile) else archive
    )
    for info in islice(listed, MAX_MEMBERS):
        if isinstance(info, zipfile.ZipInfo):
            yield from [(str(PurePosixPath(info.filename)), info)] * (not info.is_dir())
        elif info.offset_data + info.size > MAX_TAR_BYTES:
            raise InputError(f"{path}: unpacks to more than the limit of {MAX_TAR_BYTES // 2**30} GiB")
        elif info.isfile():
            yield str(PurePosixPath(info.name)), info


@contextmanager
def _opened(path: Path) -> Iterator[tarfile.TarFile | zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) if path.suffix == ".zip" else tarfile.open(path) as archive:
            yield archive
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, RuntimeError, OSError):
        raise InputError(f"{path}: cannot be read as an archive") from None


@contextmanager
def open_member(archive_path: Path, name: str) -> Iterator[tuple[IO[bytes], int]]:
    """The member's stream and its stated size."""
    with _opened(archive_path) as archive:
        seen = []
        for found, info in _members(archive, archive_path):
            seen.append(found)
            if found == name and isinstance(archive, zipfile.ZipFile) and isinstance(info, zipfile.ZipInfo):
                yield archive.open(info), info.file_size
                return
            if found == name and isinstance(archive, tarfile.TarFile) and isinstance(info, tarfile.TarInfo):
                yield archive.extractfile(info) or io.BytesIO(), info.size
                return
        raise InputError(f"{archive_path}: there is no member {name!r}{suggest(name, seen)}")


def choose_member(path: Path, patchset: bool) -> Path:
    """An archive's only patchset, or its only workspace, going by the names that HEPData records use."""
    with _opened(path) as archive:
        names = [name for name, _ in _members(archive, path) if name.endswith((".json", ".json.gz"))]
    lowered = {name: PurePosixPath(name).name.lower() for name in names if not PurePosixPath(name).name.startswith(".")}
    found = [name for name, last in lowered.items() if ("patchset" in last if patchset else "patch" not in last)]
    found = [name for name in found if "bkg" in lowered[name]] or found
    if len(found) != 1:
        raise InputError(
            f"{path}: name the member to read, as in {path}/NAME; it holds {listing(found or names) or 'no JSON'}"
        )
    return path / found[0]
