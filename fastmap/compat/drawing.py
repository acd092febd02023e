"""Draws annotations with Matplotlib, for `COCO.showAnns`."""

from typing import Any

import numpy as np

from fastmap.compat.basics import Record

try:
    from matplotlib import pyplot
    from matplotlib.collections import PolyCollection
except ImportError as error:
    raise ImportError("showAnns needs Matplotlib, which fastmap's plot extra brings") from error

_CROWD_COLOUR = (0.0, 0.65, 0.4)


def _draw_pose(axes: Any, record: Record, skeleton: Any, colour: Any) -> None:
    points = np.reshape(record["keypoints"], (-1, 3))
    for bone in np.array(skeleton, int).reshape(-1, 2) - 1:
        if (points[bone, 2] > 0).all():
            axes.plot(*points[bone, :2].T, linewidth=3, color=colour)
    for least, edge in ((0, "black"), (1, colour)):  # Hidden keypoints keep their black edge.
        marked = points[points[:, 2] > least, :2]
        axes.plot(*marked.T, "o", markersize=8, color=colour, mec=edge, mew=2)


def draw_annotations(coco: Any, annotations: list[Record], with_boxes: bool) -> None:
    axes = pyplot.gca()
    axes.set_autoscale_on(False)
    outlines, colours = [], []
    # A generator of its own leaves the caller's random numbers alone.
    palette = np.random.default_rng().uniform(0.4, 1, (len(annotations), 3))
    for record, colour in zip(annotations, palette, strict=True):
        shape = record.get("segmentation") or []
        if isinstance(shape, dict):
            pixels = coco.annToMask(record)
            layer = np.empty((*pixels.shape, 4))
            layer[..., :3] = _CROWD_COLOUR if record.get("iscrowd") else colour
            layer[..., 3] = pixels / 2
            axes.imshow(layer)
            shape = []
        own = [np.reshape(part, (-1, 2)) for part in shape]
        if with_boxes:
            x, y, width, height = record["bbox"]
            own.append(np.array([(0, 0), (0, height), (width, height), (width, 0)]) + np.r_[x, y])
        outlines += own
        colours += [colour] * len(own)
        if len(record.get("keypoints", ())):
            _draw_pose(axes, record, coco.cats[record["category_id"]].get("skeleton", ()), colour)
    axes.add_collection(PolyCollection(outlines, facecolors=colours, linewidths=0, alpha=0.4))
    axes.add_collection(PolyCollection(outlines, facecolors="none", ec=colours, linewidths=2))
