"""The sizes of image files, as shown: an EXIF quarter turn swaps width and height."""

import os
from collections.abc import Sequence
from io import BytesIO

import numpy as np

from fastmap.errors import InputError, printable
from fastmap.formats.contents import optional_module, words_of
from fastmap.formats.sheets import Layout, Rows, read_files
from fastmap.kernels.image_headers import read_headers
from fastmap.tables import Array
from fastmap.threads import even_ranges

_LAYOUT = Layout({"file": Rows("files", "header")})
_FILES_AT_ONCE = 2048  # Headers with Exif data are large, and all differ.


def _sizes(paths: Sequence[str], threads: int) -> Array:
    measure = optional_module("imagesize").get
    headers = read_files(read_headers, _LAYOUT, paths, threads)[0].raw_words("header")
    distinct = [
        measure(BytesIO(word.encode("utf-8", "surrogateescape"))) for word in words_of(headers)
    ]
    sizes = np.array(distinct, np.float64).reshape(-1, 2)[headers.codes]
    for row in np.flatnonzero(sizes.min(axis=1) <= 0).tolist():
        sizes[row] = measure(os.fsencode(paths[row]))  # As bytes, it is never taken for a URL.
        if sizes[row].min() <= 0:
            problem = "cannot read the image's size; is it damaged?"
            raise InputError(f"{printable(paths[row])}: {problem}")
    return sizes[:, ::-1]


def read_sizes(paths: Sequence[str], threads: int) -> Array:
    """Each image's height and width."""
    spans = even_ranges(len(paths), _FILES_AT_ONCE)
    return np.concatenate([_sizes(paths[start:stop], threads) for start, stop in spans])
