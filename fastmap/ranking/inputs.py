"""Turns files, nested dicts and columns into listings. Ids become text, as in a file."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress, islice
from typing import Any

import numpy as np

from fastmap.engine.tallies import as_array
from fastmap.errors import InputError, shown
from fastmap.formats import trec
from fastmap.formats.trec import SPARE, Listing, Texts
from fastmap.kernels.id_texts import Writer, id_text
from fastmap.tables import MOST_RECORDS, offsets
from fastmap.threads import run_tasks

LONGEST_ID = 1 << 16  # Sorting ids recurses once for every seven bytes.
IDS_AT_ONCE = 1 << 14  # An array becomes Python objects a piece at a time.
VALUE_NAMES = {"qrels": "judgment", "run": "score"}

# The names in ir_datasets, PyTerrier, ranx and BEIR. The first that is present is used.
QUERY_COLUMNS = ("query_id", "qid", "q_id", "query-id", "query")
DOCUMENT_COLUMNS = ("doc_id", "docno", "docid", "corpus-id", "document")
VALUE_COLUMNS = {"qrels": ("relevance", "label", "rel", "judgment", "score"), "run": ("score",)}


def load(given: Any, kind: str, threads: int) -> Listing:
    """Read and check the "qrels" or the "run"."""
    if isinstance(given, str | os.PathLike):
        listing = trec.read(given, kind, threads)
    elif isinstance(given, Mapping) and _is_nested(given):
        listing = _from_dicts(given, kind)
    else:
        listing = _from_columns(*_columns(given, kind), kind, threads)
    _check(listing, kind)
    return listing


def _is_nested(given: Mapping[Any, Any]) -> bool:
    first: Any = next(iter(given.values()), {})
    return isinstance(first, Mapping) or not any(name in given for name in QUERY_COLUMNS)


def _check(listing: Listing, kind: str) -> None:
    for what, (_, ends) in (("query", listing.queries), ("document", listing.documents)):
        # Most columns are cleared by the length of every 64 ids together.
        if ends[-1] > LONGEST_ID and np.diff(ends[::64], append=ends[-1]).max() > LONGEST_ID:
            longest = np.diff(ends).max()
            if longest > LONGEST_ID:
                raise InputError(
                    f"{listing.source}: a {what} id of {longest:,} bytes is longer than the limit "
                    f"of {LONGEST_ID:,}"
                )
    values = listing.values
    if not len(values):
        return
    if np.isnan(values.min()):
        raise listing.error(np.isnan(values).argmax(), f"the {VALUE_NAMES[kind]} is NaN")
    if kind == "qrels" and (wrong := (values != np.floor(values)) | np.isinf(values)).any():
        raise listing.error(
            wrong.argmax(),
            f"the judgment {shown(values[wrong.argmax()])} is not a whole number. "
            "Are the arguments swapped? The qrels come first, then the run",
        )


def _not_an_id(place: str, name: Any) -> InputError:
    return InputError(f"{place}: {shown(name)} is no id, which must be a string or a whole number")


def _writer(rows: int, kind: str) -> Writer:
    if rows > MOST_RECORDS:
        raise InputError(f"{kind} has {rows:,} rows; the limit is {MOST_RECORDS:,}")
    return Writer(rows)


def _from_dicts(given: Mapping[Any, Any], kind: str) -> Listing:
    keys, groups = list(given), list(given.values())
    if set(map(type, groups)) - {dict}:
        for key, group in zip(keys, groups, strict=True):
            if not isinstance(group, Mapping):
                raise InputError(
                    f"{kind}: query {shown(key)} has {shown(group)}, but needs a dict of "
                    f"{VALUE_NAMES[kind]}s by document"
                )
        groups = list(map(dict, groups))
    lengths = np.fromiter(map(len, groups), np.int64, len(groups))
    if kind == "qrels" and not lengths.all():  # A query without judgments is not judged.
        keys, groups, lengths = (
            list(compress(keys, groups)),
            [*filter(None, groups)],
            lengths[lengths > 0],
        )
    queries, bounds = _texts(keys, kind, lambda _: kind), offsets(lengths)

    def entry(row: int) -> tuple[str, Any, Any]:
        stretch = int(np.searchsorted(bounds, row, "right")) - 1
        document, value = next(islice(groups[stretch].items(), row - bounds[stretch], None))
        return f"query {shown(keys[stretch])}, document {shown(document)}", document, value

    writer = _writer(int(bounds[-1]), kind)
    try:
        writer.add_entries(groups)
    except (TypeError, ValueError, OverflowError):
        place, document, value = entry(writer.count)
        try:
            id_text(document)
        except (TypeError, ValueError):
            raise _not_an_id(f"{kind}: {place}", document) from None
        problem = f"the {VALUE_NAMES[kind]} {shown(value)} is not a number"
        raise InputError(f"{kind}: {place}: {problem}") from None
    if writer.count != bounds[-1]:
        raise RuntimeError("the input changed size while it was being read")
    text, ends, values = writer.finish()
    documents = Texts(text, ends)
    return Listing(kind, queries, bounds.astype(np.int32), documents, values, lambda r: entry(r)[0])


def _may_be_row(item: Any) -> bool:
    return isinstance(item, tuple) and (len(item) == 3 or hasattr(item, "_fields"))


def _columns(given: Any, kind: str) -> tuple[Any, Any, Any]:
    """The query, document and value columns of a table, a triple, or named tuples."""
    from fastmap.formats.columns import column_names  # Here, to spare the command line's start.

    if isinstance(given, tuple) and len(given) == 3 and not _may_be_row(given[0]):
        return given
    names = column_names(given)
    if names is None and isinstance(given, Iterable):
        rows = list(given)
        if len(set(map(type, rows))) == 1 and (names := getattr(rows[0], "_fields", None)):
            given = {name: [row[i] for row in rows] for i, name in enumerate(names)}
    if names is None:
        raise InputError(
            f"{kind} must be a path, a dict of dicts, a table, named tuples, or a tuple of three "
            f"columns, not {shown(given)}"
        )

    def column(choices: Sequence[str]) -> Any:
        for name in choices:
            if name in names:
                return given[name]
        swapped = kind == "run" and any(name in names for name in VALUE_COLUMNS["qrels"][:-1])
        raise InputError(
            f"{kind} needs a column named {' or '.join(choices)}, but has {shown(list(names))}"
            + ". Are the arguments swapped?" * swapped
        )

    return column(QUERY_COLUMNS), column(DOCUMENT_COLUMNS), column(VALUE_COLUMNS[kind])


def _from_columns(queries: Any, documents: Any, values: Any, kind: str, threads: int) -> Listing:
    values = as_array(values, f"{kind}: the column of {VALUE_NAMES[kind]}s")
    lengths = [len(c) if hasattr(c, "__len__") else None for c in (queries, documents)]
    if values.ndim != 1 or lengths != [len(values)] * 2:
        raise InputError(
            f"{kind} needs three columns of one length, but has {lengths[0]} queries, "
            f"{lengths[1]} documents and {VALUE_NAMES[kind]}s of shape {values.shape}"
        )
    if values.dtype.kind not in "biuf":
        for row, value in enumerate(values.tolist()):
            if not hasattr(value, "__float__"):
                problem = f"the {VALUE_NAMES[kind]} {shown(value)} is not a number"
                raise InputError(f"{kind}: row {row}: {problem}")
    queries, documents = run_tasks(
        lambda ids: _texts(ids, kind, f"{kind}: row {{}}".format),
        (queries, documents),
        threads if len(values) > 100_000 else 1,
    )
    bounds = np.arange(len(values) + 1, dtype=np.int32)
    values = np.require(values, np.float64, ["C", "A"])
    return Listing(kind, queries, bounds, documents, values, "row {}".format)


def _texts(ids: Any, kind: str, place: Callable[[int], str]) -> Texts:
    writer = _writer(len(ids), kind)
    if texts := _arrow_texts(ids):
        return texts
    if not isinstance(ids, list | tuple):
        ids = as_array(ids, f"{kind}: a column of ids")
        if ids.ndim != 1:
            raise InputError(f"{kind}: a column of ids has shape {ids.shape}")
        if ids.dtype.kind in "iu" and np.can_cast(ids.dtype, np.int64):
            writer.add_integers(np.require(ids, np.int64, "A"))
    try:
        for start in range(writer.count, len(ids), IDS_AT_ONCE):
            piece = ids[start : start + IDS_AT_ONCE]
            writer.add_ids(piece.tolist() if isinstance(piece, np.ndarray) else list(piece))
    except (TypeError, ValueError):
        raise _not_an_id(place(writer.count), ids[writer.count]) from None
    return Texts(*writer.finish()[:2])


def _arrow_texts(ids: Any) -> Texts | None:
    """Arrow's strings, which pandas uses too, are flat text already and need no Python objects."""
    arrow = sys.modules.get("pyarrow")
    if arrow is None:
        return None
    if getattr(getattr(ids, "dtype", None), "storage", None) == "pyarrow":
        ids = arrow.array(ids)
    if not isinstance(ids, arrow.Array | arrow.ChunkedArray) or not len(ids):
        return None
    if ids.type not in (arrow.string(), arrow.large_string()) or ids.null_count:
        return None
    ids = ids.cast(arrow.large_string())
    ids = ids.combine_chunks() if isinstance(ids, arrow.ChunkedArray) else ids
    ids.validate()
    _, ends, text = ids.buffers()
    ends = np.require(np.frombuffer(ends, np.int64, len(ids) + 1, 8 * ids.offset), None, "A")
    if (ends[1:] < ends[:-1]).any():
        raise InputError("an Arrow column of ids is damaged: its offsets are out of order")
    text = np.frombuffer(text or b"", np.uint8)[ends[0] : ends[-1]]
    return Texts(np.append(text, np.zeros(SPARE, np.uint8)), ends - ends[0])
