"""Run-length masks, through the functions of pycocotools.mask."""

from fastmap.compat.mask import area, decode, encode, frPyObjects, iou, merge, toBbox

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "toBbox"]
