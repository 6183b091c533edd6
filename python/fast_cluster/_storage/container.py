"""The bytes of a saved file: a prefix, a JSON document, raw arrays and a checksum.

docs/saving.md defines the format. No size is believed until the file is known to be that long.
"""

import json
import math
import os
import struct
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

MAGIC = b"\x89FCLUST\n"
#: The newest version. A file gets the oldest one whose readers give its answers.
VERSION = 2
#: The magic bytes, the version, the length of the file and the length of the document.
_PREFIX = struct.Struct("<8sIQQ")
_CHECKSUM = struct.Struct("<I")
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {
    name: np.dtype(name).newbyteorder("<") for name in ("bool", "float32", "float64", *_INTEGERS)
}
_BLOCK_BYTES = 2**20
#: An array without elements takes no bytes, so the file's length does not bound its width.
_WIDEST_EMPTY_ARRAY = 2**31


class UnreadableError(ValueError):
    """Completes a sentence that starts with the file's name."""


def write(file: BinaryIO, value: Any, arrays: Sequence[NDArray[Any]], version: int = 1) -> None:
    for array in arrays:
        if array.dtype.name not in _DTYPES:
            raise TypeError(f"an array of dtype {array.dtype} cannot be saved")
    index = [{"dtype": array.dtype.name, "shape": array.shape} for array in arrays]
    document = json.dumps({"value": value, "arrays": index}, allow_nan=False).encode("ascii")
    length = _PREFIX.size + len(document) + sum(a.nbytes for a in arrays) + _CHECKSUM.size
    head = _PREFIX.pack(MAGIC, version, length, len(document)) + document
    file.write(head)
    checksum = zlib.crc32(head)
    for array in arrays:
        data = _bytes_of(np.ascontiguousarray(array, _DTYPES[array.dtype.name]))
        file.write(data)
        checksum = zlib.crc32(data, checksum)
    file.write(_CHECKSUM.pack(checksum))


def read(file: BinaryIO) -> tuple[Any, list[NDArray[Any]]]:
    """The value and the arrays. A fault behind a sound checksum may raise any exception."""
    length, document_length = _read_prefix(file)
    _verify_checksum(file, length)
    room = length - _PREFIX.size - document_length - _CHECKSUM.size
    if room < 0:
        raise ValueError("its document is longer than the file")
    file.seek(_PREFIX.size)
    document = json.loads(file.read(document_length).decode("utf-8"))
    index = [(_DTYPES[entry["dtype"]], entry["shape"]) for entry in document["arrays"]]
    for _, shape in index:
        is_plain = all(type(size) is int and 0 <= size <= _WIDEST_EMPTY_ARRAY for size in shape)
        if not shape or not is_plain or shape[0] > length:
            raise ValueError(f"an array has shape {shape}")
    if sum(dtype.itemsize * math.prod(shape) for dtype, shape in index) != room:
        raise ValueError("its arrays do not fill the file")
    return document["value"], [_read_array(file, dtype, shape) for dtype, shape in index]


def _read_prefix(file: BinaryIO) -> tuple[int, int]:
    prefix = file.read(_PREFIX.size)
    if not prefix:
        raise UnreadableError("is empty")
    if not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise UnreadableError("is not a file saved by fast_cluster")
    if len(prefix) < _PREFIX.size:
        raise UnreadableError(f"is truncated: it ends after {len(prefix)} bytes")
    _, version, length, document_length = _PREFIX.unpack(prefix)
    if version > VERSION:
        raise UnreadableError(
            f"has format version {version}, which is newer than the version {VERSION} that this "
            "fast_cluster reads: upgrade fast_cluster"
        )
    actual = file.seek(0, os.SEEK_END)
    if actual < length:
        raise UnreadableError(f"is truncated: it has {actual} of its {length} bytes")
    if actual > length or version == 0:
        raise ValueError(f"it has {actual} bytes, but declares {length} and version {version}")
    return length, document_length


def _verify_checksum(file: BinaryIO, length: int) -> None:
    file.seek(0)
    end, checksum = length - _CHECKSUM.size, 0
    for start in range(0, end, _BLOCK_BYTES):
        checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, end - start)), checksum)
    if file.read() != _CHECKSUM.pack(checksum):
        raise ValueError("its checksum does not match")


def _read_array(file: Any, dtype: np.dtype[Any], shape: list[int]) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    if file.readinto(_bytes_of(array)) != array.nbytes:
        raise ValueError("it changed while it was read")
    if dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        raise ValueError("a boolean is neither 0 nor 1")
    return array.astype(dtype.name, copy=False)


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
