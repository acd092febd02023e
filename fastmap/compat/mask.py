"""The functions of pycocotools.mask, with the same types, shapes and bytes.

A mask is a dict: {"size": [height, width], "counts": compressed runs}. See docs/masks.md.
"""

from typing import Any

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.kernels import mask_dicts
from fastmap.kernels.mask_dense import compress
from fastmap.kernels.mask_dicts import area, decode, merge
from fastmap.kernels.mask_dicts import boxes as toBbox
from fastmap.tables import Array

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "toBbox"]


def encode(bimask: Any) -> Any:
    """A mask for a (height, width) array, or a list of them for (height, width, n)."""
    pixels = np.asarray(bimask)
    if pixels.ndim == 2:
        return {"size": list(pixels.shape), "counts": compress(pixels[None])[0]}
    if pixels.ndim != 3:
        raise InputError(
            f"pixels must have the shape (height, width) or (height, width, n), not {pixels.shape}"
        )
    height, width, _ = pixels.shape
    texts = compress(pixels.transpose(2, 0, 1))
    return [{"size": [height, width], "counts": text} for text in texts]


def iou(dt: Any, gt: Any, pyiscrowd: Any) -> Any:
    """The IoU of each detection with each object, or [] if either side is empty.

    Both sides hold masks, or both hold x, y, width, height boxes. A crowd's IoU divides by the
    detection's area.
    """
    crowd = np.array(pyiscrowd, np.uint8)
    if crowd.shape != (len(gt),):
        raise InputError(f"iscrowd must hold {len(gt)} flags, one for each of gt: {shown(crowd)}")
    if len(dt) == 0 or len(gt) == 0:
        return []
    if isinstance(dt[0], dict) != isinstance(gt[0], dict):
        raise InputError("dt and gt must both be masks or both be boxes")
    if isinstance(dt[0], dict):
        return mask_dicts.iou_matrix(list(dt), list(gt), crowd)
    return mask_dicts.iou_matrix(_box_array(dt), _box_array(gt), crowd)


def frPyObjects(pyobj: Any, h: int, w: int) -> Any:
    """Masks from a list of polygons, an (n, 4) array of boxes, or a list of run-list dicts.

    One polygon or one dict, outside a list, gives one mask.
    """
    if isinstance(pyobj, dict):
        return mask_dicts.from_run_lists([pyobj])[0]
    if isinstance(pyobj, np.ndarray):
        corners = [
            (x, y, x, y + b, x + a, y + b, x + a, y) for x, y, a, b in _box_array(pyobj).tolist()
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


def _box_array(boxes: Any) -> Array:
    try:
        array = np.ascontiguousarray(boxes, np.float64)
        if array.ndim == 2 and array.shape[1] == 4:
            return array
    except (TypeError, ValueError):
        pass
    raise InputError(f"boxes must be rows of x, y, width and height, not {shown(boxes)}")
