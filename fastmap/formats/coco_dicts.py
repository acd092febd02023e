"""Reads lists of Python objects into columns, by the same rules as JSON text."""

from collections.abc import Callable, Sequence
from typing import Any

from fastmap.errors import InputError
from fastmap.formats import coco_tables
from fastmap.formats.coco_fields import Field, Schema, record_error
from fastmap.kernels import python_records
from fastmap.kernels.chunks import Chunk, Table
from fastmap.threads import run_tasks

ROWS_A_TASK = 4096


def _table(
    read: Callable[[Chunk, list[Any], int, int], int],
    items: list[Any],
    fields: Sequence[Field],
    fault: Callable[[int, int], InputError],
    stage: str,
) -> Table:
    table, chunk = Table(fields), Chunk(fields)

    def read_from(start: int) -> None:
        faulty = read(chunk, items, start, start + ROWS_A_TASK)
        if faulty >= 0:
            raise fault(start + len(chunk), faulty)
        share = (start + len(chunk)) / max(1, len(items))
        table.append(chunk, 1.25 / share if 0 < share < 1 else 1)

    run_tasks(read_from, range(0, len(items), ROWS_A_TASK), 1, stage)
    return table


def read_dicts(records: list[Any], source: str, schema: Schema) -> dict[str, Any]:
    def fault(row: int, faulty: int) -> InputError:
        return record_error(source, schema, row, records[row], faulty)

    table = _table(python_records.read_dicts, records, schema.fields, fault, f"Reading {source}")
    return coco_tables.columns(table, schema)


def read_values(values: list[Any], field: Field, fault: Callable[[int], InputError]) -> Any:
    """One field's column, from its value in each record."""
    table = _table(python_records.read_values, values, [field], lambda row, _: fault(row), "")
    return coco_tables.column(table, 0, field)
