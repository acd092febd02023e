"""Gives classes their ids and names, and finds the detections' classes in the ground truth."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from fastmap.engine.axes import as_ids
from fastmap.errors import shown, warn
from fastmap.formats.contents import ClassNames, Contents, first_row_of
from fastmap.formats.spelling import class_key, loosely, tidy
from fastmap.tables import Categories, GroundTruth, Id, Ids, Records

_OWN_IDS = "; for other ids, give a COCO file that lists them as detection_class_names"


def keys_of(contents: Contents) -> list[Id]:
    """The classes as numbers, if they all are and the format numbers its classes."""
    keys = list(map(class_key, contents.classes))
    is_numbered = contents.numbers != "names" and all(isinstance(key, int) for key in keys)
    return keys if is_numbered else list(map(tidy, contents.classes))


def _is_numbered(keys: Sequence[Id]) -> bool:
    return bool(keys) and isinstance(keys[0], int)


def counted_from_zero(
    contents: Contents, first_id: int | None, count: int | None = None
) -> Contents:
    """Ids may count a list of `count` classes from 0 or from 1, and must show which."""
    keys, records = keys_of(contents), contents.records
    if contents.numbers != "ids" or not _is_numbered(keys):
        return contents
    if first_id is None and 0 not in keys and count not in keys:
        raise records.error(0, "the class ids could start at 0 or at 1; set first_class_id")
    first = int(0 not in keys) if first_id is None else first_id
    places = Ids(records.category_ids.codes, [str(int(key) - first) for key in keys])
    return replace(contents, records=replace(records, category_ids=places), numbers="places")


def listed_keys(contents: Contents, names: ClassNames, first_id: int | None) -> list[Id]:
    """Each class's key in `names`."""
    keys, records = keys_of(contents), contents.records
    if not _is_numbered(keys):
        return keys
    if names.by_position:
        keys = keys_of(counted_from_zero(contents, first_id, len(names.names)))
    for code, key in enumerate(keys):
        if key not in names.names:
            raise records.error(
                first_row_of(records.category_ids, code),
                f"class {contents.classes[code]} is not among the {len(names.names)} classes of "
                f"{names.source}" + (_OWN_IDS if contents.numbers == "ids" else ""),
            )
    return keys


def categories_of(keys: Sequence[Id], names: ClassNames | None) -> Categories:
    """Numbered classes are all those that `names` has; others are those in use."""
    known = names.names if names else {}
    ids = list(known) if names and (not keys or _is_numbered(keys)) else list(dict.fromkeys(keys))
    return Categories(as_ids(ids, "the classes"), [known.get(id_, str(id_)) for id_ in ids])


def is_unnamed(categories: Categories) -> bool:
    ids = categories.ids.tolist()
    return _is_numbered(ids) and list(map(str, ids)) == list(categories.names)


def joinable(truth: GroundTruth) -> Categories:
    """Roboflow lists a heading, without objects, that may have the name of a real class."""
    listed = truth.categories
    if len(set(listed.names)) == len(listed.names) or listed.ids.values is not None:
        return listed
    is_drawn = np.isin(listed.ids.codes, truth.objects.category_ids.codes)
    drawn_names = set(compress(listed.names, is_drawn))
    kept = is_drawn | [name not in drawn_names for name in listed.names]
    return Categories(listed.ids.take(kept), list(compress(listed.names, kept)))


def _by_name(records: Records, names: Sequence[str], categories: Categories) -> list[Id | None]:
    ids = categories.ids.tolist()
    exact: dict[Id, list[Id]] = {}
    loose: dict[Id, list[Id]] = {}
    for id_, name in zip(ids, categories.names, strict=True):
        exact.setdefault(name, []).append(id_)
        loose.setdefault(loosely(name), []).append(id_)
    exact |= {id_: [id_] for id_ in ids if isinstance(id_, str)}
    found: list[Id | None] = []
    for code, name in enumerate(names):
        matches = exact.get(name) or loose.get(loosely(name), [])
        if len(set(matches)) > 1:
            raise records.error(
                first_row_of(records.category_ids, code),
                f"the class {shown(name)} could be any of the ground truth's {shown(matches)}",
            )
        found.append(matches[0] if matches else None)
    return found


def _class_ids(records: Records, ids: Sequence[Id | None], categories: Categories) -> Ids:
    """Classes that the ground truth lacks get an id that it lacks, so that they are skipped."""
    listed = categories.ids.tolist()
    spare: Id = ""
    if not listed or any(isinstance(id_, int) for id_ in listed):
        spare = max((id_ for id_ in listed if isinstance(id_, int)), default=0) + 1000
    by_code = as_ids([spare if id_ is None else id_ for id_ in ids], "the classes")
    return by_code.take(records.category_ids.codes)


def find_classes(
    found: Contents,
    names: ClassNames | None,
    first_id: int | None,
    categories: Categories,
    shares_ids: bool,
) -> Ids:
    """The detections' class ids. With `shares_ids`, both inputs number their classes alike."""
    keys, records = keys_of(found), found.records
    own_names = dict(zip(categories.ids.tolist(), categories.names, strict=True))
    ids: Sequence[Id | None]
    if names and (_is_numbered(keys) or any(key in names.names for key in keys)):
        keys = listed_keys(found, names, first_id)
        called = [names.names.get(key, str(key)) for key in keys]
        is_same = all(own_names.get(key) == name for key, name in zip(keys, called, strict=True))
        ids = keys if is_same else _by_name(records, called, categories)
    elif _is_numbered(keys) and shares_ids:
        return _class_ids(records, keys, categories)
    else:
        called = list(map(str, keys))
        if _is_numbered(keys) and not all(name.isdigit() for name in categories.names):
            raise records.error(
                0,
                f"the classes are numbers, such as {keys[0]}, and nothing says what they stand "
                "for; list their names with class_names or detection_class_names",
            )
        ids = _by_name(records, called, categories)
    if ids and own_names and all(id_ is None for id_ in ids):
        if is_unnamed(categories) and not called[0].isdigit():
            raise records.error(
                0,
                f"the class is {shown(called[0])}, but the ground truth's classes are numbers; "
                "list their names with class_names",
            )
        warn(
            f"{records.source}: none of the classes, such as {shown(called[:3])}, is among the "
            f"ground truth's, such as {shown(list(categories.names[:3]))}"
        )
    return _class_ids(records, ids, categories)
