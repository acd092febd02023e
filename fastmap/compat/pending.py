"""A data set whose dicts are not built yet, and the index that is made when they are."""

import os
import threading
import weakref
from contextlib import suppress
from typing import Any, NamedTuple

from fastmap.compat.basics import Record, Versioned, collector_paused
from fastmap.compat.sources import AnnotationFile, ImageList, Source
from fastmap.errors import InputError
from fastmap.kernels.annotation_dicts import index_annotations


class Index(NamedTuple):
    by_id: Any
    by_image: Any
    by_class: Any


def index_of(content: Record) -> Index:
    with collector_paused():
        has_classes = content.get("categories") is not None
        return Index(*index_annotations(content.get("annotations", ()), has_classes))


_BUILDING = threading.RLock()


def index_images(images: Any) -> tuple[dict[Any, Record], list[Record]]:
    """The images by id, and those whose id a later image has too."""
    by_id = {image["id"]: image for image in images}
    suspects = images if len(by_id) < len(images) else ()
    return by_id, [image for image in suspects if by_id[image["id"]] is not image]


class Pending(Versioned):
    """A data set without its long lists. Shallow copies share one, and so share their dicts."""

    def __init__(self, content: Record, source: Source | None, images: ImageList | None) -> None:
        self.content = content
        self.source = source  # None once the dicts are built.
        self._index = index_of({})
        self.images = images  # None once `content` has them.
        self.outline: Any = None
        self._image_index: tuple[dict[Any, Record], list[Record]] | None = None
        if source is None:
            self._image_index = index_images(())

    def __setstate__(self, state: Record) -> None:
        super().__setstate__(state)
        if isinstance(self.source, AnnotationFile):
            UNBUILT_FILES.add(self)

    def image_index(self) -> tuple[dict[Any, Record], list[Record]]:
        with _BUILDING, collector_paused():
            if self.images is not None:
                self.content["images"], self.images = self.images.dicts().copy(), None
            if self._image_index is None:
                self._image_index = index_images(self.content["images"])
        return self._image_index

    def build(self) -> Index:
        with _BUILDING, collector_paused():
            if self.source is not None:
                self.content["annotations"] = self.source.dicts(self.image_index()[0])
                self._index = index_of(self.content)
                if self.source.own_list is not None:
                    self.content["annotations"] = self.source.own_list
                self.outline, self.source = self.source.outline, None
        return self._index


UNBUILT_FILES: "weakref.WeakSet[Pending]" = weakref.WeakSet()


def _build_before_fork() -> None:
    """Otherwise each worker of a data loader would build its own dicts, in every epoch."""
    _BUILDING.acquire()  # Held over the fork, so that the child inherits no half-built dicts.
    while UNBUILT_FILES:
        with suppress(InputError):  # Whoever reads the dicts will see it.
            UNBUILT_FILES.pop().build()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_build_before_fork,
        after_in_parent=_BUILDING.release,
        after_in_child=_BUILDING.release,
    )
