"""The metric's state as built-in types alone, so that every later release can read it.

An array is a (type, shape, bytes) tuple, because NumPy's own pickles do not open in older NumPy
releases. Version 1 also fixes the meaning of bands and lanes (engine/lanes.py), of kinds
(kernels/matching.pyx) and of digests (kernels/batches.pyx, and the columns that pending.py
digests), and the names of rules and their choices. A change to any of those needs a new version,
and a conversion here. A new rule needs neither, if its default is what version 1 does.
"""

from dataclasses import asdict
from typing import Any

import numpy as np

from fastmap.engine.axes import as_ids
from fastmap.engine.lanes import Lanes
from fastmap.errors import InputError, shown
from fastmap.metric.parts import COLUMNS, Part, needs_rows
from fastmap.metric.settings import Settings
from fastmap.metric.signs import Signs
from fastmap.rules import Protocol
from fastmap.tables import Array

VERSION = 1

_SETTINGS = (
    "class_names",
    "class_frequencies",
    "class_hierarchy",
    "image_ids",
    "category_ids",
    "box_format",
    "ground_truth_box_format",
    "threads",
)


def _plain(array: Array) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _array(plain: tuple[str, tuple[int, ...], bytes]) -> Array:
    array = np.frombuffer(plain[2], plain[0]).reshape(plain[1])
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _built_in(options: dict[str, Any]) -> dict[str, Any]:
    """A choice may have come as an enum or as NumPy's string, whose pickle would name its type."""
    return {name: str.__str__(v) if isinstance(v, str) else v for name, v in options.items()}


def save(settings: Settings, parts: list[Part], signs: Signs) -> dict[str, Any]:
    return {
        "version": VERSION,
        "rules": _built_in(asdict(settings.protocol)),
        "settings": _built_in({name: getattr(settings, name) for name in _SETTINGS}),
        "parts": [
            {
                "ids": part.ids,
                "digests": _plain(part.digests),
                "crowd_index": _plain(part.crowd_index),
                "classes": part.classes.tolist(),
                **{
                    group: {name: _plain(column) for name, column in columns.items()}
                    for group, columns in part.groups.items()
                },
            }
            for part in parts
        ],
        "signs": {
            "predicted": list(signs.predicted),
            "drawn": list(signs.drawn),
            "predicted_boxes": _plain(signs.predicted_boxes),
            "drawn_boxes": _plain(signs.drawn_boxes),
            "has_image_labels": signs.has_image_labels,
            "tallies": signs.tallies,
        },
    }


def _part(saved: dict[str, Any], protocol: Protocol) -> Part:
    """Kernels trust lengths and positions, so those are checked."""
    images, words = len(saved["ids"]), Lanes(protocol).words
    groups = {group: {n: _array(a) for n, a in saved[group].items()} for group in COLUMNS}
    digests, crowd_index = _array(saved["digests"]), _array(saved["crowd_index"])
    sound: Any = digests.shape == (images, 2) and crowd_index.shape == (images,)
    for group, columns in groups.items():
        names = {"counts", *COLUMNS[group]} - (set() if needs_rows(protocol) else {"rows"})
        rows = sum(columns["counts"].tolist())
        shapes = {"counts": (images,), "true": (rows, words), "absorbed": (rows, words)}
        sound &= columns.keys() == names and all(
            column.shape == shapes.get(name, (rows,))
            and column.dtype.kind == ("f" if name == "scores" else "u")
            for name, column in columns.items()
        )
    found, objects, hits = groups.values()
    sound &= all((each["categories"] < len(saved["classes"])).all() for each in (found, objects))
    sound &= (hits["detections"] < np.repeat(found["counts"], hits["counts"])).all()
    if needs_rows(protocol):
        sound &= (found["rows"] < np.repeat(found["counts"], found["counts"])).all()
    if not sound:
        raise ValueError("its columns do not fit together")
    return Part(saved["ids"], digests, crowd_index, as_ids(saved["classes"], "labels"), groups)


def load(state: Any) -> tuple[Settings, list[Part], Signs]:
    version = state.get("version") if isinstance(state, dict) else None
    if version != VERSION:
        raise InputError(
            f"this metric was saved with state version {shown(version)}, but this release of "
            f"fastmap reads version {VERSION}; upgrade fastmap"
        )
    try:
        settings, signs = Settings(Protocol(**state["rules"]), **state["settings"]), state["signs"]
        return (
            settings,
            [_part(saved, settings.protocol) for saved in state["parts"]],
            Signs(
                set(signs["predicted"]),
                set(signs["drawn"]),
                _array(signs["predicted_boxes"]),
                _array(signs["drawn_boxes"]),
                signs["has_image_labels"],
                signs["tallies"],
            ),
        )
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"this metric's saved state is damaged: {shown(str(error))}") from None
