"""What COCO and LVIS have in common: dicts that are built on first use, and their index.

Classes are dicts from the start. Images and annotations stay in columns until a client reads one of
the attributes that hold them. From then on the dicts are the truth.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import Any

from fastmap.compat import mask
from fastmap.compat.basics import Record, Versioned, collector_paused, hides, lazy, overrides
from fastmap.compat.kept_files import keep_file, parsed
from fastmap.compat.pending import UNBUILT_FILES, Index, Pending, index_images, index_of
from fastmap.compat.sources import AnnotationFile, ImageList, Source
from fastmap.errors import InputError, shown
from fastmap.kernels.annotation_dicts import gather
from fastmap.threads import thread_count


def _index_classes(content: Record) -> dict[Any, Record]:
    listed = content.get("categories")
    return {} if listed is None else {category["id"]: category for category in listed}


def index_part(part: str) -> Any:
    def read(dataset: "Dataset") -> Any:
        if dataset._fm_pending is None:
            raise AttributeError(f"this {type(dataset).__name__} has no index yet")
        index = dataset._fm_pending.build()
        return dataset._fm_pending.content if part == "content" else getattr(index, part)

    return lazy(read)


class Dataset(Versioned):
    dataset = index_part("content")
    anns = index_part("by_id")
    cats: dict[Any, Record]

    _FM_INDEX_NAMES: Index  # The attributes that hold the index.
    _FM_LOOKUPS: tuple[str, ...]  # The methods through which an evaluator asks for annotations.
    _FM_TO_RLE: str

    _fm_pending: Pending | None = None
    _fm_name: str | None = None  # The file's path, for messages.
    _fm_outline: Any = None  # The stand-in for a mask that the first result was given.
    _fm_has_derived_ignore = False  # Whether an evaluator has overwritten the `ignore` fields.

    @lazy
    def imgs(self) -> dict[Any, Record]:
        if self._fm_pending is None:
            raise AttributeError(f"this {type(self).__name__} has no index yet")
        return self._fm_pending.image_index()[0]

    @lazy
    def _fm_shadowed_images(self) -> list[Record]:
        return [] if self._fm_pending is None else self._fm_pending.image_index()[1]

    def _fm_unbuilt_images(self) -> ImageList | None:
        images = self._fm_pending and self._fm_pending.images
        return images if images and images.columns and "imgs" not in vars(self) else None

    def _fm_image_ids(self) -> list[Any]:
        if (images := self._fm_unbuilt_images()) and images.columns:
            return list(dict.fromkeys(images.columns["id"].tolist()))
        return list(self.imgs)

    def _fm_images_for_results(self) -> ImageList | list[Record]:
        if "dataset" not in vars(self) and self._fm_pending is not None:
            if self._fm_pending.images is not None:
                return self._fm_pending.images
            return list(self._fm_pending.content["images"])
        return list(self.dataset["images"])

    def _fm_can_defer(self, *hooks: str) -> bool:
        """Whether the dicts can wait until they are read, given the hooks that make them."""
        return not overrides(self, *hooks) and not hides(self, *self._fm_lazy_names())

    def _fm_lazy_names(self) -> tuple[str, ...]:
        return ("dataset", "imgs", "_fm_shadowed_images", *self._FM_INDEX_NAMES)

    def _fm_load(self, path: Any, lazily: bool) -> bool:
        """Read ground truth, and return whether its dicts had to be built."""
        file = keep_file(path, threads := thread_count())
        self._fm_name = file.name
        fault = None
        if lazily:
            try:
                source = AnnotationFile(file, threads)
            except InputError as error:  # Captions or panoptic segments, say, are still loaded.
                fault = error
            else:
                content, images = source.rest()
                self._fm_defer(content, source, images)
                UNBUILT_FILES.add(self._fm_pending)  # type: ignore[arg-type]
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

    def _fm_defer(self, content: Record, source: Source | None, images: ImageList | None) -> None:
        for name in self._fm_lazy_names():
            vars(self).pop(name, None)
        self._fm_pending = Pending(content, source, images)
        with self._fm_naming_faults():
            self.cats = _index_classes(content)

    @contextmanager
    def _fm_naming_faults(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(
                f"{self._fm_name or 'dataset'}: images, categories and annotations must be lists "
                f"of objects, whose ids are numbers or strings ({type(error).__name__}: {error})"
            ) from None

    def _fm_index(self) -> None:
        content = self.dataset
        with self._fm_naming_faults():
            index = index_of(content)
            self.imgs, self._fm_shadowed_images = index_images(content.get("images", ()))
            self.cats = _index_classes(content)
        for name, part in zip(self._FM_INDEX_NAMES, index, strict=True):
            setattr(self, name, part)
        if self._fm_pending is not None:
            self._fm_outline, self._fm_pending = self._fm_pending.outline, None

    def _fm_listings(self) -> Record:
        """`dataset`, for what it holds besides images and annotations."""
        if self._fm_pending is None or "dataset" in vars(self):
            return self.dataset
        return self._fm_pending.content

    def _fm_refuse_outlines(self) -> None:
        """Scoring the outlines of boxes as masks gives a plausible AP that means nothing."""
        outline = self._fm_outline if self._fm_pending is None else self._fm_pending.outline
        first = self.dataset.get("annotations", ())[:1] if outline is not None else ()
        if any(record.get("segmentation") is outline for record in first):
            raise InputError(
                f"{self._fm_name}: the results have boxes but no segmentation; mask evaluation "
                "needs masks. For boxes, use the type 'bbox'"
            )

    def _fm_source(self) -> Source | None:
        """The source, if the annotations that an evaluator would find are still exactly its."""
        if self._fm_pending is None or overrides(self, *self._FM_LOOKUPS, self._FM_TO_RLE):
            return None
        is_assigned = any(name in vars(self) for name in self._FM_INDEX_NAMES[:2])
        return None if is_assigned else self._fm_pending.source

    def _fm_gather(self, images: Iterable[Any] | None) -> list[Record]:
        """The annotation dicts of some images, or of all."""
        by_image = getattr(self, self._FM_INDEX_NAMES.by_image)
        return gather(by_image, self.anns, list(by_image) if images is None else images)

    def _fm_rle(self, annotation: Record) -> Any:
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
