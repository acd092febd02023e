"""The functions of pycocotools.mask, with the same types, shapes and bytes.

A mask is a dict: {"size": [height, width], "counts": compressed runs}. See docs/masks.md.
"""

from fastmap.kernels.mask_dense import encode
from fastmap.kernels.mask_dicts import area, decode, merge
from fastmap.kernels.mask_dicts import boxes as toBbox
from fastmap.kernels.mask_matrix import iou
from fastmap.kernels.mask_shapes import from_shapes as frPyObjects

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "toBbox"]
