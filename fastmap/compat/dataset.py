"""What COCO and LVIS have in common: dicts that are built on first use, and their index.

Classes are dicts from the start. Images and annotations stay in columns until a client reads one of
the attributes that hold them. From then on the dicts are the truth.
"""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import Any, NamedTuple

from fastmap.compat import mask
from fastmap.compat.basics import Record, Versioned, collector_paused, hides, lazy, overrides
from fastmap.compat.kept_files import keep_file, parsed
from fastmap.compat.sources import AnnotationFile, ImageList, Source
from fastmap.errors import InputError, shown
from fastmap.kernels.annotation_dicts import gather, index_annotations
from fastmap.threads import thread_count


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
            _UNBUILT_FILES.add(self)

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


_UNBUILT_FILES: "weakref.WeakSet[Pending]" = weakref.WeakSet()


def _build_before_fork() -> None:
    """Otherwise each worker of a data loader would build its own dicts, in every epoch."""
    _BUILDING.acquire()  # Held over the fork, so that the child inherits no half-built dicts.
    while _UNBUILT_FILES:
        with suppress(InputError):  # Whoever reads the dicts will see it.
            _UNBUILT_FILES.pop().build()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_build_before_fork,
        after_in_parent=_BUILDING.release,
        after_in_child=_BUILDING.release,
    )


def _index_classes(content: Record) -> dict[Any, Record]:
    listed = content.get("categories")
    return {} if listed is None else {category["id"]: category for category in listed}


def index_part(part: str) -> Any:
    def read(dataset: "Dataset") -> Any:
        if dataset._pending is None:
            raise AttributeError(f"this {type(dataset).__name__} has no index yet")
        index = dataset._pending.build()
        return dataset._pending.content if part == "content" else getattr(index, part)

    return lazy(read)


class Dataset(Versioned):
    dataset = index_part("content")
    anns = index_part("by_id")
    cats: dict[Any, Record]

    _INDEX_NAMES: Index  # The attributes that hold the index.
    _LOOKUPS: tuple[str, ...]  # The methods through which an evaluator asks for annotations.
    _TO_RLE: str

    _pending: Pending | None = None
    _name: str | None = None  # The file's path, for messages.
    _outline: Any = None  # The stand-in for a mask that the first result was given.
    _has_derived_ignore = False  # Whether an evaluator has overwritten the `ignore` fields.

    @lazy
    def imgs(self) -> dict[Any, Record]:
        if self._pending is None:
            raise AttributeError(f"this {type(self).__name__} has no index yet")
        return self._pending.image_index()[0]

    @lazy
    def _shadowed_images(self) -> list[Record]:
        return [] if self._pending is None else self._pending.image_index()[1]

    def _unbuilt_images(self) -> ImageList | None:
        images = self._pending and self._pending.images
        return images if images and images.columns and "imgs" not in vars(self) else None

    def _image_ids(self) -> list[Any]:
        if (images := self._unbuilt_images()) and images.columns:
            return list(dict.fromkeys(images.columns["id"].tolist()))
        return list(self.imgs)

    def _images_for_results(self) -> ImageList | list[Record]:
        if "dataset" not in vars(self) and self._pending is not None:
            if self._pending.images is not None:
                return self._pending.images
            return list(self._pending.content["images"])
        return list(self.dataset["images"])

    def _can_defer(self, *hooks: str) -> bool:
        """Whether the dicts can wait until they are read, given the hooks that make them."""
        return not overrides(self, *hooks) and not hides(self, *self._lazy_names())

    def _lazy_names(self) -> tuple[str, ...]:
        return ("dataset", "imgs", "_shadowed_images", *self._INDEX_NAMES)

    def _load(self, path: Any, lazily: bool) -> bool:
        """Read ground truth, and return whether its dicts had to be built."""
        file = keep_file(path, threads := thread_count())
        self._name = file.name
        fault = None
        if lazily:
            try:
                source = AnnotationFile(file, threads)
            except InputError as error:  # Captions or panoptic segments, say, are still loaded.
                fault = error
            else:
                content, images = source.rest()
                self._defer(content, source, images)
                _UNBUILT_FILES.add(self._pending)  # type: ignore[arg-type]
                return False
        try:
            with collector_paused():
                content = parsed(file)
        except InputError as error:
            raise fault or error from None
        if not isinstance(content, dict):
            raise InputError(
                f"{file.name}: ground truth must be an object with images, annotations and "
                f"categories, not {shown(content)}"
            )
        self.dataset = content
        return True

    def _defer(self, content: Record, source: Source | None, images: ImageList | None) -> None:
        for name in self._lazy_names():
            vars(self).pop(name, None)
        self._pending = Pending(content, source, images)
        with self._naming_faults():
            self.cats = _index_classes(content)

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(
                f"{self._name or 'dataset'}: images, categories and annotations must be lists of "
                f"objects, whose ids are numbers or strings ({type(error).__name__}: {error})"
            ) from None

    def _index(self) -> None:
        content = self.dataset
        with self._naming_faults():
            index = index_of(content)
            self.imgs, self._shadowed_images = index_images(content.get("images", ()))
            self.cats = _index_classes(content)
        for name, part in zip(self._INDEX_NAMES, index, strict=True):
            setattr(self, name, part)
        if self._pending is not None:
            self._outline, self._pending = self._pending.outline, None

    def _listings(self) -> Record:
        """`dataset`, for what it holds besides images and annotations."""
        if self._pending is None or "dataset" in vars(self):
            return self.dataset
        return self._pending.content

    def _refuse_outlines(self) -> None:
        """Scoring the outlines of boxes as masks gives a plausible AP that means nothing."""
        outline = self._outline if self._pending is None else self._pending.outline
        first = self.dataset.get("annotations", ())[:1] if outline is not None else ()
        if any(record.get("segmentation") is outline for record in first):
            raise InputError(
                f"{self._name}: the results have boxes but no segmentation; mask evaluation needs "
                "masks. For boxes, use the type 'bbox'"
            )

    def _source(self) -> Source | None:
        """The source, if the annotations that an evaluator would find are still exactly its."""
        if self._pending is None or overrides(self, *self._LOOKUPS, self._TO_RLE):
            return None
        is_assigned = any(name in vars(self) for name in self._INDEX_NAMES[:2])
        return None if is_assigned else self._pending.source

    def _gather(self, images: Iterable[Any] | None) -> list[Record]:
        """The annotation dicts of some images, or of all."""
        by_image = getattr(self, self._INDEX_NAMES.by_image)
        return gather(by_image, self.anns, list(by_image) if images is None else images)

    def _rle(self, annotation: Record) -> Any:
        shape = annotation["segmentation"]
        if isinstance(shape, Mapping):
            is_listed = isinstance(shape["counts"], list)
            return mask.frPyObjects(shape, *shape["size"]) if is_listed else shape
        image = self.imgs[annotation["image_id"]]
        return mask.merge(mask.frPyObjects(shape, image["height"], image["width"]))


def fetch(url: str, folder: Any, name: str) -> None:
    """Download a file into a folder, unless it is there. An interruption leaves no part of it."""
    from urllib.request import urlretrieve

    if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
        raise InputError(f"the file name {shown(name)} leads out of the folder {shown(folder)}")
    target = os.path.join(folder, name)
    if not os.path.exists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        try:
            urlretrieve(url, f"{target}.part")
            os.replace(f"{target}.part", target)
        finally:
            with suppress(FileNotFoundError):
                os.remove(f"{target}.part")
