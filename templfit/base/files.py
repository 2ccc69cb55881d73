"""Reading files within a size limit, and writing them atomically."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from templfit.base.errors import InputError
from templfit.base.suffixes import is_gzipped

PathLike = str | os.PathLike[str]

MAX_BYTES = 2**30
_CHUNK = 2**22
_KEPT_CHUNKS = 32
_GZIP_MAGIC = b"\x1f\x8b"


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


def display_name(path: PathLike) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES // 2**20} MiB (after unzipping)")


def read_stream(stream: IO[bytes] | gzip.GzipFile, source: str) -> bytes:
    """All of a stream. One that can be read twice is measured before much of it is held in memory."""
    chunks, size = list[bytes](), 0
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        check_size(size, source)
        if len(chunks) < _KEPT_CHUNKS or not stream.seekable():
            chunks.append(chunk)
    if size == sum(map(len, chunks)):
        return b"".join(chunks)
    stream.seek(0)
    return stream.read(size)


def unzipped(raw: bytes, source: str) -> bytes:
    if not raw.startswith(_GZIP_MAGIC):
        return raw
    try:
        return read_stream(gzip.GzipFile(fileobj=io.BytesIO(raw)), source)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source}: the gzip data is damaged: {error}") from None


def _is_archive(path: Path) -> bool:
    return path.name.endswith((".tar.gz", ".tgz", ".tar", ".zip")) and path.is_file()


def inside_archive(path: PathLike, patchset: bool) -> PathLike:
    """The path itself, or if it is a whole archive, that of its workspace or patchset."""
    if not _is_archive(Path(path)):
        return path
    from templfit.base.archives import choose_member

    return choose_member(Path(path), patchset)


def read_bytes(path: PathLike) -> bytes:
    """The content of a file, of a member of an archive, or of standard input for "-", gunzipped if need be."""
    source = display_name(path)
    try:
        if path == "-":
            return unzipped(read_stream(sys.stdin.buffer, source), source)
        if not os.path.exists(path) and (archive := next(filter(_is_archive, Path(path).parents), None)):
            from templfit.base.archives import open_member

            note_input(archive)
            with open_member(archive, Path(path).relative_to(archive).as_posix()) as (member, size):
                check_size(size, source)
                return unzipped(member.read(), source)
        note_input(path)
        with open(path, "rb") as stream:
            check_size(size := os.fstat(stream.fileno()).st_size, source)  # A pipe has no size.
            return unzipped(stream.read(size) if size else read_stream(stream, source), source)
    except (OSError, ValueError) as error:
        raise InputError(f"{source}: cannot be read: {getattr(error, 'strerror', error)}") from None


def decode(raw: bytes, source: str) -> str:
    if raw.startswith(b"root\0"):
        raise InputError(f"{source}: a ROOT file is not a model; give the datacard, XML or JSON that describes it")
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
    return lambda draft: draft.write_bytes(gzip.compress(raw, 6, mtime=0) if is_gzipped(path) else raw)


def write_text(path: PathLike, text: str) -> None:
    write_together({Path(path): text_writer(text, path)})
