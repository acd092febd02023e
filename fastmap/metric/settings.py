"""The metric's options, checked and reduced to built-in types."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from fastmap.boxes import BOX_FORMATS
from fastmap.engine.axes import as_id, as_ids
from fastmap.errors import InputError, check_option, shown
from fastmap.protocols import differing_rules
from fastmap.rules import Protocol
from fastmap.tables import Id


@dataclass(frozen=True)
class Settings:
    """Two metrics can merge if the fields that are compared are equal."""

    protocol: Protocol
    class_names: dict[Id, str]
    class_frequencies: dict[Id, str]
    class_hierarchy: list[tuple[Id, Id]]  # (child, parent)
    image_ids: list[Id] | None
    category_ids: list[Id] | None
    box_format: str = field(compare=False)
    ground_truth_box_format: str = field(compare=False)
    threads: int | None = field(compare=False)

    def __post_init__(self) -> None:
        for option in ("box_format", "ground_truth_box_format"):
            check_option(option, getattr(self, option), BOX_FORMATS)

    @property
    def hierarchy_classes(self) -> set[Id]:
        return {label for edge in self.class_hierarchy for label in edge}

    def check_same(self, other: "Settings") -> None:
        if self == other:
            return
        options = (option.name for option in fields(self)[1:] if option.compare)
        names = differing_rules(self.protocol, other.protocol)
        names += [name for name in options if getattr(self, name) != getattr(other, name)]
        raise InputError(f"these metrics cannot merge, because they differ in {', '.join(names)}")


def by_label(values: Any, option: str, first_label: int) -> dict[Id, str]:
    """A text for each class, from a mapping, or a list or file that starts at `first_label`."""
    if values is None:
        return {}
    if isinstance(values, str | os.PathLike):
        from fastmap.formats.class_names import read_class_names

        read = read_class_names(values, option)
        assert read
        values = [read.names[n] for n in range(len(read.names))] if read.by_position else read.names
    if isinstance(values, bytes | set) or not isinstance(values, Iterable):
        raise InputError(f"{option} must be a list, or a mapping by label, not {shown(values)}")
    pairs = list(values.items() if isinstance(values, Mapping) else enumerate(values, first_label))
    for _, text in pairs:
        if not isinstance(text, str | int):
            raise InputError(f"{option} must hold strings, not {shown(text)}")
    return {as_id(label, option): str(text) for label, text in pairs}


def labels_meant(given: Any, option: str, names: dict[Id, str]) -> list[Id]:
    """Labels, each given as itself or by its name."""
    by_name = {name: label for label, name in names.items()}
    labels = as_ids(given, option).tolist()
    return [label if label in names else by_name.get(label, label) for label in labels]


def _child_parent_pairs(hierarchy: Any) -> list[tuple[Any, Any]]:
    is_mapping = isinstance(hierarchy, Mapping)
    if isinstance(hierarchy, str | os.PathLike) or (is_mapping and "Subcategory" in hierarchy):
        from fastmap.formats.openimages import read_hierarchy

        return read_hierarchy(hierarchy)
    try:
        pairs = hierarchy.items() if is_mapping else hierarchy
        return [(child, each) for child, parents in pairs for each in as_ids(parents, "").tolist()]
    except (TypeError, ValueError):
        raise InputError(
            f"class_hierarchy must map each class to its parent or parents, not {shown(hierarchy)}"
        ) from None


def hierarchy_edges(hierarchy: Any, names: dict[Id, str]) -> list[tuple[Id, Id]]:
    edges = [] if hierarchy is None else _child_parent_pairs(hierarchy)
    labels = labels_meant([label for edge in edges for label in edge], "class_hierarchy", names)
    return list(zip(labels[::2], labels[1::2], strict=True))
