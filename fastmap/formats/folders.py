"""Lists of files, and the text of small ones."""

import os
from collections.abc import Iterable
from pathlib import Path

from fastmap.errors import InputError, printable

IMAGE_SUFFIXES = (
    *(".jpg", ".png", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".jfif", ".jp2", ".mpo", ".pgm", ".ppm"),
)


def with_suffix(names: Iterable[str], suffixes: str | tuple[str, ...]) -> list[str]:
    """Sorted, and without hidden files, such as the ._ twins that macOS leaves."""
    return sorted([name for name in names if name.lower().endswith(suffixes) and name[0] != "."])


def _refuse_nested(path: Path, names: Iterable[str], suffix: str) -> None:
    """Files one level down could be the rest of the input, or another split, or old copies."""
    for inner in (path / name for name in sorted(names)):
        if inner.is_dir() and with_suffix(os.listdir(inner), suffix):
            raise InputError(
                f"{printable(str(path))} holds {suffix} files both directly and in "
                f"{printable(inner.name)}; put those to evaluate in a folder of their own"
            )


def annotation_files(
    path: Path, suffix: str, other_files: frozenset[str] = frozenset()
) -> tuple[list[str], list[str]]:
    """The stems and paths of a folder's files in the order of their names, or of a single file."""
    if not path.is_dir():
        return [path.stem], [str(path)]
    listed = os.listdir(path)
    names = with_suffix(set(listed) - other_files if other_files else listed, suffix)
    if names and len(names) < len(listed):
        _refuse_nested(path, [name for name in listed if "." not in name], suffix)
    folder, stop = os.path.join(path, ""), -len(suffix)
    return [name[:stop] for name in names], [folder + name for name in names]


def image_files(folder: Path, nested: bool = True) -> dict[str, str]:
    """The paths of a folder's images, by their names from that folder."""
    files = {}
    walk = os.walk(folder) if nested else [(str(folder), [], os.listdir(folder))]
    for inner, folders, names in walk:
        folders[:] = with_suffix(folders, "")
        start = os.path.join(inner, "")
        prefix = start[len(os.path.join(folder, "")) :].replace(os.sep, "/")
        files.update({prefix + name: start + name for name in with_suffix(names, IMAGE_SUFFIXES)})
    return files


def without_image_suffix(name: str) -> str:
    """Only an image's suffix goes, since stems such as cat_jpg.rf.31 have dots too."""
    return name[: name.rindex(".")] if name.lower().endswith(IMAGE_SUFFIXES) else name


def not_utf8(path: object, error: UnicodeDecodeError, first_line: int = 1) -> InputError:
    line = first_line + error.object.count(b"\n", 0, error.start)
    return InputError(
        f"{printable(str(path))}, line {line}: the text is not UTF-8; save the file as UTF-8"
    )


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(path, error) from None


def read_list(path: Path) -> list[str]:
    """A file's lines, trimmed, without the blank ones."""
    return list(filter(None, map(str.strip, read_text(path).splitlines())))
