"""The sizes of image files, as shown: an EXIF quarter turn swaps width and height."""

import os
from collections.abc import Sequence

import numpy as np

from fastmap.errors import InputError, printable
from fastmap.formats.contents import optional_module
from fastmap.tables import Array


def read_sizes(paths: Sequence[str]) -> Array:
    """Each image's height and width."""
    measure = optional_module("imagesize").get
    sizes = []
    for path in paths:
        width, height = measure(os.fsencode(path))  # As bytes, it is never taken for a URL.
        if width <= 0 or height <= 0:
            raise InputError(f"{printable(path)}: cannot read the image's size; is it damaged?")
        sizes.append((height, width))
    return np.array(sizes, np.float64).reshape(-1, 2)
