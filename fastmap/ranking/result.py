"""The result of a ranking evaluation, and the rules that all three kinds share."""

from collections.abc import Sequence
from functools import cached_property
from operator import index
from typing import Any

import numpy as np

from fastmap.engine.tallies import share
from fastmap.errors import InputError, printable, shown
from fastmap.kernels.hits import mean_in_order
from fastmap.tables import Array

LOWEST_FOR_LOGARITHM = 1e-5  # trec_eval's floor for gm_map.
DIVISORS = ("relevant", "min", "hits")
EMPTY_QUERIES = ("zero", "one", "skip")


class RankingResult:
    """Measures under trec_eval's names, for each query and over all of them."""

    def __init__(
        self,
        queries: Sequence[Any],
        table: Array,
        counts: tuple[str, ...],
        cutoffs: tuple[int, ...] = (),
        run_id: str | None = None,
    ) -> None:
        """`table` has a row for each query: the named `counts`, its AP, and AP at each cutoff."""
        self.queries, self.run_id = queries, run_id
        self._table, self._counts, self._cutoffs = table, counts, cutoffs
        self.map = mean_in_order(table[:, len(counts)])

    @cached_property
    def measures(self) -> dict[str, Array]:
        """One value for each query: counts as integers, the rest as floats."""
        names = *self._counts, "map", *(f"map_cut_{cutoff}" for cutoff in self._cutoffs)
        return {
            name: column.astype(np.int64) if name in self._counts else column
            for name, column in zip(names, self._table.T, strict=True)
        }

    @property
    def map_at(self) -> dict[int, float]:
        """MAP at each cutoff."""
        return {cutoff: self.summary[f"map_cut_{cutoff}"] for cutoff in self._cutoffs}

    @cached_property
    def per_query(self) -> dict[Any, float]:
        """Each query's average precision."""
        return dict(zip(self.queries, self.measures["map"].tolist(), strict=True))

    @cached_property
    def summary(self) -> dict[str, float]:
        """Totals of the counts and means of the rest, in trec_eval's order."""
        summary: dict[str, float] = {"num_q": len(self.queries)}
        for name, values in self.measures.items():
            summary[name] = int(values.sum()) if name in self._counts else mean_in_order(values)
            if name == "map":
                logarithms = np.log(np.maximum(values, LOWEST_FOR_LOGARITHM))
                summary["gm_map"] = float(np.exp(mean_in_order(logarithms)))
        return summary

    def to_dict(self, per_query: bool = True) -> dict[str, Any]:
        """The result in plain JSON types."""
        plain: dict[str, Any] = {"version": 1, "run_id": self.run_id, "map": self.map}
        plain["summary"] = dict(self.summary)
        if per_query:
            rows = zip(*(values.tolist() for values in self.measures.values()), strict=True)
            plain["per_query"] = {
                str(query): dict(zip(self.measures, row, strict=True))
                for query, row in zip(self.queries, rows, strict=True)
            }
        return plain

    def __getstate__(self) -> dict[str, Any]:
        fields = {"queries": self.queries, "measures": self.measures, "run_id": self.run_id}
        return {"version": 1, **fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        names, columns = list(state["measures"]), list(state["measures"].values())
        counts = tuple(names[: names.index("map")])
        cutoffs = tuple(int(name.removeprefix("map_cut_")) for name in names[len(counts) + 1 :])
        table = np.column_stack(columns)
        vars(self).update(
            vars(RankingResult(state["queries"], table, counts, cutoffs, state["run_id"]))
        )

    def __repr__(self) -> str:
        return f"RankingResult(map={self.map:.4f}, queries={len(self.queries)})"

    def __str__(self) -> str:
        return "\n".join(trec_line(name, "all", value) for name, value in self.summary.items())


def trec_line(name: str, query: str, value: float | str) -> str:
    """A line of trec_eval's output. `query` is printable already."""
    text = f"{value:6.4f}" if isinstance(value, float) else printable(str(value))
    return f"{name:<22}\t{query}\t{text}"


def whole_number(value: Any, name: str, lowest: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not lowest <= value < 2**63:
        raise InputError(f"{name} must be a whole number from {lowest} up, not {shown(value)}")
    return index(value)


def check_choice(value: Any, name: str, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {shown(choices)}, not {shown(value)}")


def from_sums(
    queries: Sequence[Any], sums: Array, k: float, divisor: str, empty_queries: str
) -> RankingResult:
    """The result, given each query's sum of precisions, hits, and count of relevant items."""
    total, hits, relevant = sums.T
    divisors = {"relevant": relevant, "min": np.minimum(relevant, k), "hits": hits}
    values = share(total, divisors[divisor])
    if empty_queries == "one":
        values[relevant == 0] = 1.0
    table = np.column_stack([relevant, hits, values])
    if empty_queries == "skip":
        kept = np.flatnonzero(relevant)
        if not len(kept):
            raise InputError("no query has a relevant item")
        queries, table = list(map(queries.__getitem__, kept.tolist())), table[kept]
    return RankingResult(queries, table, ("num_rel", "num_rel_ret"))
