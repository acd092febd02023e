"""Turns files, nested dicts and columns into listings. Ids become text, as in a file."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastmap.engine.tallies import as_array
from fastmap.errors import InputError, shown
from fastmap.formats import trec
from fastmap.kernels.id_texts import VALUE_NAMES, Writer, not_a_number, not_an_id, read_dicts
from fastmap.kernels.listings import Listing, Texts
from fastmap.threads import run_tasks, thread_count

LONGEST_ID = 1 << 16  # Sorting ids recurses once for every seven bytes.
IDS_AT_ONCE = 1 << 14  # An array becomes Python objects a piece at a time.
MAPPINGS = (dict, Mapping)  # Naming dict spares the slow test for an abstract class.

# The names in ir_datasets, PyTerrier, ranx and BEIR. The first that is present is used.
QUERY_COLUMNS = ("query_id", "qid", "q_id", "query-id", "query")
DOCUMENT_COLUMNS = ("doc_id", "docno", "docid", "corpus-id", "document")
VALUE_COLUMNS = {"qrels": ("relevance", "label", "rel", "judgment", "score"), "run": ("score",)}


def load(given: Any, kind: str, threads: int | None) -> Listing:
    """Read and check the "qrels" or the "run"."""
    if _is_nested(given):
        listing = read_dicts(given, kind)
    elif isinstance(given, str | os.PathLike):
        listing = trec.read(given, kind, thread_count(threads))
    else:
        listing = _from_columns(*_columns(given, kind), kind, threads)

    if length := listing.queries.length_above(LONGEST_ID):
        raise _too_long(listing, "query", length)
    if length := listing.documents.length_above(LONGEST_ID):
        raise _too_long(listing, "document", length)
    if (row := listing.first_bad_value(kind == "qrels")) is not None:
        if np.isnan(value := listing.row(row)[2]):
            raise listing.error(row, f"the {VALUE_NAMES[kind]} is NaN")
        raise listing.error(
            row,
            f"the judgment {shown(value)} is not a whole number. "
            "Are the arguments swapped? The qrels come first, then the run",
        )
    return listing


def _is_nested(given: Any) -> bool:
    if not isinstance(given, MAPPINGS):
        return False
    first = next(iter(given.values()), None)
    return isinstance(first, MAPPINGS) or not any(name in given for name in QUERY_COLUMNS)


def _too_long(listing: Listing, what: str, length: int) -> InputError:
    return InputError(
        f"{listing.source}: a {what} id of {length:,} bytes is longer than the limit "
        f"of {LONGEST_ID:,}"
    )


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


def _from_columns(
    queries: Any, documents: Any, values: Any, kind: str, threads: int | None
) -> Listing:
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
                raise not_a_number(f"{kind}: row {row}", kind, value)
    queries, documents = run_tasks(
        lambda ids: _texts(ids, kind),
        (queries, documents),
        thread_count(threads) if len(values) > 100_000 else 1,
    )
    if not queries.count == documents.count == len(values):
        raise RuntimeError("the input changed size while it was being read")
    bounds = np.arange(len(values) + 1, dtype=np.int32)
    values = np.require(values, np.float64, ["C", "A"])
    return Listing(kind, queries, bounds, documents, values, "row {}".format)


def _texts(ids: Any, kind: str) -> Texts:
    writer = Writer(len(ids), kind)
    if (texts := _arrow_texts(ids)) is not None:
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
        raise not_an_id(f"{kind}: row {writer.count}", ids[writer.count]) from None
    return writer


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
    return Texts(np.append(text, np.zeros(trec.SPARE, np.uint8)), ends - ends[0])
