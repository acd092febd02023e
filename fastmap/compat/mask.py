"""The functions of pycocotools.mask, with the same types, shapes and bytes.

A mask is a dict: {"size": [height, width], "counts": compressed runs}. See docs/masks.md.
"""

from typing import Any

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.kernels import mask_dicts
from fastmap.kernels.mask_dense import encode
from fastmap.kernels.mask_dicts import area, decode, merge
from fastmap.kernels.mask_dicts import boxes as toBbox
from fastmap.kernels.mask_matrix import box_array, iou

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "toBbox"]


def frPyObjects(pyobj: Any, h: int, w: int) -> Any:
    """Masks from a list of polygons, an (n, 4) array of boxes, or a list of run-list dicts.

    One polygon or one dict, outside a list, gives one mask.
    """
    if isinstance(pyobj, dict):
        return mask_dicts.from_run_lists([pyobj])[0]
    if isinstance(pyobj, np.ndarray) and pyobj.ndim == 2 and pyobj.shape[1] > 4:
        pyobj = list(pyobj)
    if isinstance(pyobj, np.ndarray):
        corners = [
            (x, y, x, y + b, x + a, y + b, x + a, y) for x, y, a, b in box_array(pyobj).tolist()
        ]
        return mask_dicts.from_polygons(corners, h, w)
    if isinstance(pyobj, (list, tuple)) and pyobj:
        if isinstance(pyobj[0], dict):
            return mask_dicts.from_run_lists(pyobj)
        if not hasattr(pyobj[0], "__len__"):
            return frPyObjects([pyobj], h, w)[0]
        rles = mask_dicts.from_polygons(pyobj, h, w)
        if len(pyobj[0]) > 4 or max(map(len, pyobj)) > 4:
            return rles
    raise InputError(
        f"{shown(pyobj)} holds no polygon of three or more points; give boxes as an (n, 4) array"
    )
