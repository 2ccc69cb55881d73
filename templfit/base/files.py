"""Reading files within a size limit, and writing them atomically."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from templfit.base.errors import InputError
from templfit.base.suffixes import is_gzipped

PathLike = str | os.PathLike[str]

MAX_BYTES = 2**30
ROOT_MAGIC = b"root\0"
_CHUNK = 2**22
_KEPT_CHUNKS = 32  # Beyond these, a stream is measured before it is held.
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS  # zlib's code for data with a gzip header
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
_URL = r"(?is)(?P<scheme>https?://)(?P<login>[^/?#]*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)"

_inputs: ContextVar[set[str]] = ContextVar("inputs")


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Within this block, no file that has been read is replaced."""
    token = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(path: PathLike) -> None:
    _inputs.get(set()).add(os.path.realpath(path))


def check_not_input(path: PathLike) -> None:
    if os.path.realpath(path) in _inputs.get(set()):
        raise InputError(f"{os.fspath(path)}: this is an input, and is not overwritten")


def _as_url(path: PathLike) -> re.Match[str] | None:
    """Only text can be a URL. What a document names is joined to its folder as a Path, and so is never fetched."""
    return re.fullmatch(_URL, path) if isinstance(path, str) and "://" in path else None


def display_name(path: PathLike) -> str:
    """Of a URL, without the login and the query, which can hold secrets."""
    if url := _as_url(path):
        return url["scheme"] + url["host"] + url["path"]
    return "standard input" if path == "-" else os.fspath(path)


def check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES // 2**20} MiB (after unzipping)")


def read_stream(stream: IO[bytes] | gzip.GzipFile, source: str) -> bytes:
    """All of a stream. One that can be read twice is measured before much of it is held in memory."""
    chunks: list[bytes] = []
    size = 0
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        check_size(size, source)
        if len(chunks) < _KEPT_CHUNKS or not stream.seekable():
            chunks.append(chunk)
    if size == sum(map(len, chunks)):
        return b"".join(chunks)
    stream.seek(0)
    return stream.read(size)


def _unzipped_at_once(raw: bytes) -> bytes | None:
    """Twice as quick as a stream, but only for a sound file of one part and of moderate size."""
    decompressor = zlib.decompressobj(_GZIP_WINDOW)
    try:
        content = decompressor.decompress(raw, min(_KEPT_CHUNKS * _CHUNK, MAX_BYTES))
    except zlib.error:
        return None
    return content if decompressor.eof and not decompressor.unused_data else None


def unzipped(raw: bytes, source: str) -> bytes:
    if not raw.startswith(_GZIP_MAGIC):
        return raw
    try:
        if content := _unzipped_at_once(raw):
            return content
        return read_stream(gzip.GzipFile(fileobj=io.BytesIO(raw)), source)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source}: the gzip data is damaged: {error}") from None


class _Unpacked:
    """The path of a member, with its content, so that its archive is opened only once."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content

    def __fspath__(self) -> str:
        return self.path


class _InArchive(NamedTuple):
    archive: PathLike
    member: str  # empty for the archive as a whole


def _archive_in(path: PathLike) -> _InArchive | None:
    """The archive that a path names, or leads into."""
    if url := _as_url(path):
        whole = PurePosixPath(url["path"])
        for start in (whole, *whole.parents):
            if start.name.endswith(_ARCHIVE_SUFFIXES):
                archive = f"{url['scheme']}{url['login'] or ''}{url['host']}{start}{url['query']}"
                return _InArchive(archive, "/".join(whole.relative_to(start).parts))
        return None
    local = Path(path)
    for folder in (local, *local.parents):
        if folder.name.endswith(_ARCHIVE_SUFFIXES) and os.path.isfile(folder):
            return _InArchive(folder, "/".join(local.relative_to(folder).parts))
    return None


def _open(path: PathLike) -> IO[bytes]:
    if url := _as_url(path):
        from templfit.base.downloads import download

        source = display_name(path)
        return io.BytesIO(download(url.string, source, partial(check_size, source=source)))
    note_input(path)
    return open(path, "rb")


def _unpack(place: _InArchive, patchset: bool = False) -> _Unpacked:
    from templfit.base import archives

    source = display_name(place.archive)
    with _reading(source), _open(place.archive) as stream, archives.members(stream, source) as members:
        if place.member:
            member = archives.named_member(members, source, place.member)
        else:
            member = archives.usual_member(members, source, patchset)
        path = f"{source}/{member.name}"
        check_size(member.size, path)
        return _Unpacked(path, member.read())


def inside_archive(path: PathLike, patchset: bool) -> PathLike:
    """The path itself, or if it is a whole archive, that of its workspace or patchset."""
    place = _archive_in(path)
    if place is None or place.member:
        return path
    return _unpack(place, patchset)


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"{source}: cannot be read: {getattr(error, 'strerror', error)}") from None


def _raw_bytes(path: PathLike, source: str) -> bytes:
    if isinstance(path, _Unpacked):
        return path.content
    if path == "-":
        return read_stream(sys.stdin.buffer, source)
    place = _archive_in(path)
    if place is not None and place.member:
        return _unpack(place).content
    with _open(path) as stream:
        if isinstance(stream, io.BytesIO):
            return stream.getvalue()
        size = os.fstat(stream.fileno()).st_size  # A pipe has none.
        check_size(size, source)
        return stream.read(size) if size else read_stream(stream, source)


def read_bytes(path: PathLike) -> bytes:
    """The content of a file, a URL, a member of an archive, or standard input for "-"; gunzipped if need be."""
    source = display_name(path)
    with _reading(source):
        return unzipped(_raw_bytes(path, source), source)


def held(path: PathLike) -> PathLike:
    """A stand-in for the path that can be read many times, even if it is standard input or a URL."""
    inner = inside_archive(path, patchset=False)
    return _Unpacked(display_name(inner), read_bytes(inner))


def decode(raw: bytes, source: str) -> str:
    if raw.startswith(ROOT_MAGIC):
        raise InputError(f"{source}: text is needed here, not a ROOT file")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}: line {line}: not UTF-8 text; save the file as UTF-8") from None


def read_text(path: PathLike) -> str:
    return decode(read_bytes(path), display_name(path))


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """A full disk, a closed pipe or a missing permission becomes an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{os.fspath(path)}: cannot be written: {error.strerror or error}") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path to write to, which becomes ``path`` only if the block succeeds."""
    with writing(path):
        if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
            yield Path(path)  # A device or a pipe is written to, never replaced.
            return
        check_not_input(path)
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".{os.urandom(12).hex()}{target.suffix}")
        try:
            yield draft
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            if os.path.exists(draft):
                draft.unlink()


def write_together(writers: Mapping[Path, Callable[[Path], object]]) -> None:
    """Write several files, none of which appears unless all succeed. Each writer gets the path to write to."""
    with ExitStack() as stack:
        for path, write in writers.items():
            write(stack.enter_context(replacing(path)))


def text_writer(text: str, path: PathLike) -> Callable[[Path], object]:
    """Gzipped if the name ends in .gz."""
    raw = text.encode()
    if is_gzipped(path):
        raw = gzip.compress(raw, compresslevel=6, mtime=0)
    return lambda draft: draft.write_bytes(raw)


def write_text(path: PathLike, text: str) -> None:
    write_together({Path(path): text_writer(text, path)})
