"""The files of every kind, and a reader and writer that follow docs/saving.md, to damage them."""

import copy
import json
import math
import runpy
import struct
import zlib

import numpy as np
from support import ROOT

from fast_cluster._results.base import Result
from fast_cluster._results.stream import Stream

FIXTURES = runpy.run_path(str(ROOT / "tests" / "data" / "saved" / "write.py"))
CASES, answers = FIXTURES["CASES"], FIXTURES["answers"]
OLD_FILES = sorted(FIXTURES["FOLDER"].glob("v*/*.fc"))


def made(name):
    X, make = CASES[name]
    return make(X), X


def sealed(document, payload=b"", size=None):
    """A file with a sound prefix and checksum around anything."""
    length = 32 + len(document) + len(payload)
    data = struct.pack("<8sIQQ", b"\x89FCLUST\n", 1, length, size or len(document))
    data += document + payload
    return data + struct.pack("<I", zlib.crc32(data))


def unpacked(data):
    """A file's value and its arrays."""
    [size] = struct.unpack_from("<Q", data, 20)
    document, start, arrays = json.loads(data[28 : 28 + size]), 28 + size, []
    for header in document["arrays"]:
        flat = np.frombuffer(data, header["dtype"], math.prod(header["shape"]), start)
        arrays.append(flat.reshape(header["shape"]))
        start += flat.nbytes
    return document["value"], arrays


def packed(value, arrays):
    headers = [{"dtype": array.dtype.name, "shape": array.shape} for array in arrays]
    document = json.dumps({"value": value, "arrays": headers}).encode()
    return sealed(document, b"".join(array.tobytes() for array in arrays))


ODD_INTEGERS = [0, 1, 2, 3, -1, -2, 23, 24, 47, 1000, 2**31 - 1, 2**32 - 1, 2**62, 2**64, 10**400]
ODD_FLOATS = [0.0, -1.0, 0.5, 1e-320, 1e300, -1e300, 1e18, np.nan, np.inf, -np.inf]
ODD_WORDS = ["", "gower", "precomputed", "cosine", "haversine_km", "jaccard", "tied", "spherical"]
ODD_VALUES = [
    *ODD_INTEGERS,
    *({"float": str(value)} for value in ODD_FLOATS),
    *ODD_WORDS,
    *(None, True, [], [[]], [1, "a"], {"dict": {}}, {"unknown": {}}, {"array": 0}, {"array": 1}),
]
KINDS = sorted(Result._classes | Stream._classes)


def pick(rng, options):
    return options[rng.integers(len(options))]


def places_in(tree):
    for key in range(len(tree)) if isinstance(tree, list) else tree:
        yield tree, key
        if isinstance(tree[key], (list, dict)):
            yield from places_in(tree[key])


def edit_document(value, rng):
    parent, key = pick(rng, list(places_in(value)) or [([0], 0)])
    if rng.random() < 0.15:
        del parent[key]
    elif type(parent[key]) is int and rng.random() < 0.6:
        parent[key] = pick(rng, [parent[key] - 1, parent[key] + 1, pick(rng, ODD_INTEGERS)])
    else:
        parent[key] = copy.deepcopy(pick(rng, KINDS if key == "kind" else ODD_VALUES))


def edited_array(array, rng):
    if array.size and rng.random() < 0.6:
        odd = pick(rng, [*(ODD_FLOATS if array.dtype.kind == "f" else ODD_INTEGERS[:-2]), None])
        array = array.copy()
        where = slice(None) if rng.random() < 0.2 else rng.integers(array.size)
        array.flat[where] = (
            pick(rng, array.flat) if odd is None else np.array(odd).astype(array.dtype)
        )
        return array
    return pick(
        rng,
        [
            *(array[:-1], array[:0], array[..., :-1], array[..., :0], array[::-1], array.T),
            *(array.ravel(), array[..., None], np.r_[array, array], np.tile(array, 2)),
            array.astype(pick(rng, ["?", "u1", "i4", "u4", "i8", "f4", "f8"])),
        ],
    )


def edited(data, seed):
    """A file with a few random edits, and a checksum that matches them."""
    rng, (value, arrays) = np.random.default_rng(seed), unpacked(data)
    for _ in range(pick(rng, [1, 1, 2, 3])):
        if rng.random() < 0.45:
            edit_document(value, rng)
        else:
            at = rng.integers(len(arrays))
            with np.errstate(all="ignore"):
                arrays[at] = edited_array(arrays[at], rng)
    return packed(value, arrays)
