"""ROOT's compressed blocks. None is allowed to grow beyond the size that it states."""

import io
import zlib
from collections.abc import Callable
from struct import Struct
from typing import NamedTuple

from templfit.formats.rootreader import DamageError, Reader

_HEADER = Struct("2sx3s3s")  # the algorithm, the bytes stored, and the bytes decompressed
_LZ4_CHECKSUM_BYTES = 8
_LZMA_MEMORY = 2**27  # twice the dictionary of the highest level
_WRONG_LENGTH = "it decompresses to another length than is stated"


def _zlib(block: bytes, size: int) -> bytes:
    decompressor = zlib.decompressobj()
    data = decompressor.decompress(block, size + 1)
    return data if decompressor.eof else b""  # The checksum comes last.


def _lzma(block: bytes, size: int) -> bytes:
    import lzma

    decompressor = lzma.LZMADecompressor(memlimit=_LZMA_MEMORY)
    data = decompressor.decompress(block, size + 1)
    return data if decompressor.eof else b""


def _lz4(block: bytes, size: int) -> bytes:
    import cramjam
    import xxhash

    compressed = block[_LZ4_CHECKSUM_BYTES:]
    if xxhash.xxh64_digest(compressed) != block[:_LZ4_CHECKSUM_BYTES]:
        raise ValueError
    return bytes(cramjam.lz4.decompress_block(compressed, output_len=size))


def _zstandard(block: bytes, size: int) -> bytes:
    import cramjam

    room = bytearray(size)
    written = cramjam.zstd.decompress_into(block, memoryview(room))  # Unlike the array, its view cannot grow.
    return bytes(room[:written])


_ALGORITHMS: dict[bytes, Callable[[bytes, int], bytes]] = {b"ZL": _zlib, b"XZ": _lzma, b"L4": _lz4, b"ZS": _zstandard}


class _Block(NamedTuple):
    algorithm: bytes
    place: slice
    size: int  # decompressed


def decompressed(stored: Reader, size: int, padding: int) -> bytes:
    """``padding`` zeros come first."""
    whole = io.BytesIO()  # Joining the blocks would hold everything twice.
    whole.write(bytes(padding))
    for block in _blocks(stored, size):
        try:
            data = _ALGORITHMS[block.algorithm](stored.data[block.place], block.size)
        except ImportError:
            raise
        except Exception:  # Each library has its own.
            raise DamageError("its compressed bytes are damaged") from None
        if len(data) != block.size:
            raise DamageError(_WRONG_LENGTH)
        whole.write(data)
    return whole.getvalue()


def _blocks(stored: Reader, size: int) -> list[_Block]:
    blocks = []
    while size > 0:
        algorithm, *lengths = _HEADER.unpack_from(stored.data, stored.skip(_HEADER.size))
        if algorithm not in _ALGORITHMS:
            raise DamageError("its compressed bytes are damaged, or of an unknown kind")
        stored_bytes, block_size = (int.from_bytes(length, "little") for length in lengths)
        if not 0 < block_size <= size:
            raise DamageError(_WRONG_LENGTH)
        blocks.append(_Block(algorithm, slice(stored.skip(stored_bytes), stored.position), block_size))
        size -= block_size
    return blocks
