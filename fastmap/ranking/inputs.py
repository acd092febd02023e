"""Turns files, nested dicts and columns into listings. Ids become text, as in a file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from fastmap.errors import InputError, shown
from fastmap.formats import trec
from fastmap.formats.trec import Listing
from fastmap.kernels.id_texts import Writer, id_text, number_ids
from fastmap.tables import MOST_RECORDS, Array, offsets
from fastmap.tallies import as_array
from fastmap.threads import run_tasks

LONGEST_ID = 1 << 16  # Breaking a tie recurses once for every seven bytes.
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
    # Most listings are cleared by the length of every 64 ids together.
    if np.diff(listing.ends[::64], append=listing.ends[-1]).max() > LONGEST_ID:
        lengths = np.diff(listing.ends)
        if lengths.max() > LONGEST_ID:
            problem = f"the document id is longer than the limit of {LONGEST_ID:,} bytes"
            raise listing.error(lengths.argmax(), problem)


def _not_an_id(place: str, name: Any) -> InputError:
    return InputError(f"{place}: {shown(name)} is no id, which must be a string or a whole number")


def _writer(rows: int, kind: str) -> Writer:
    if rows > MOST_RECORDS:
        raise InputError(f"{kind} has {rows:,} rows; the limit is {MOST_RECORDS:,}")
    return Writer(rows)


def _from_dicts(given: Mapping[Any, Any], kind: str) -> Listing:
    queries: dict[bytes, int] = {}
    keys, groups, codes = [], [], []
    for query, group in given.items():
        if type(group) is not dict:
            if not isinstance(group, Mapping):
                raise InputError(
                    f"{kind}: query {shown(query)} has {shown(group)}, but needs a dict of "
                    f"{VALUE_NAMES[kind]}s by document"
                )
            group = dict(group)
        if group or kind == "run":  # A query may retrieve nothing, but isn't judged by nothing.
            try:
                codes.append(queries.setdefault(id_text(query), len(queries)))
            except (TypeError, ValueError):
                raise _not_an_id(kind, query) from None
            keys.append(query)
            groups.append(group)
    bounds = offsets(np.fromiter(map(len, groups), np.int64, len(groups)))

    def entry(row: int) -> tuple[str, Any, Any]:
        stretch = int(np.searchsorted(bounds, row, "right")) - 1
        document, value = next(islice(groups[stretch].items(), row - bounds[stretch], None))
        return f"query {shown(keys[stretch])}, document {shown(document)}", document, value

    writer = _writer(int(bounds[-1]), kind)
    try:
        for group in groups:
            writer.add_entries(group)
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
    stretches = np.array(codes, np.int32), bounds.astype(np.int32)
    return Listing(kind, queries, *stretches, *writer.finish(), lambda row: entry(row)[0])


def _columns(given: Any, kind: str) -> tuple[Any, Any, Any]:
    """The query, document and value columns of a table, a triple, or named tuples."""
    from fastmap.formats.columns import column_names  # Here, to spare the command line's start.

    if isinstance(given, tuple) and len(given) == 3 and not isinstance(given[0], tuple):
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
    known: dict[bytes, int] = {}

    def stretches() -> tuple[Array, Array]:
        codes = number_ids(*_texts(queries, kind), known)
        starts = np.flatnonzero(np.append(len(codes) > 0, codes[1:] != codes[:-1]))
        return codes[starts], np.append(starts, len(codes)).astype(np.int32)

    jobs = [stretches, lambda: _texts(documents, kind)]
    (codes, bounds), texts = run_tasks(lambda job: job(), jobs, threads if len(values) > 1e5 else 1)
    values = np.require(values, np.float64, ["C", "A"])
    return Listing(kind, known, codes, bounds, *texts, values, "row {}".format)


def _texts(ids: Any, kind: str) -> tuple[Array, Array]:
    writer = _writer(len(ids), kind)
    if not isinstance(ids, list | tuple):
        ids = as_array(ids, f"{kind}: a column of ids")
        if ids.ndim != 1:
            raise InputError(f"{kind}: a column of ids has shape {ids.shape}")
        if ids.dtype.kind in "iu" and np.can_cast(ids.dtype, np.int64):
            writer.add_integers(np.require(ids, np.int64, "A"))
            return writer.finish()[:2]
    try:
        for start in range(0, len(ids), 1 << 14):
            piece = ids[start : start + (1 << 14)]
            writer.add_ids(piece.tolist() if isinstance(piece, np.ndarray) else list(piece))
    except (TypeError, ValueError):
        raise _not_an_id(f"{kind}: row {writer.count}", ids[writer.count]) from None
    return writer.finish()[:2]
