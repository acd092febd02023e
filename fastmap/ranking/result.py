"""The result of a ranking evaluation, and the rules that all three kinds share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import index
from typing import Any

import numpy as np

from fastmap.engine.tallies import share
from fastmap.errors import InputError, printable, shown
from fastmap.tables import Array

LOWEST_FOR_LOGARITHM = 1e-5  # trec_eval's floor for gm_map.
DIVISORS = ("relevant", "min", "hits")
EMPTY_QUERIES = ("zero", "one", "skip")


@dataclass(frozen=True, repr=False, eq=False)
class RankingResult:
    """Measures under trec_eval's names, for each query and over all of them."""

    queries: Sequence[Any]
    measures: dict[str, Array]  # One value for each query: counts as integers, the rest as floats.
    run_id: str | None = None

    @property
    def map(self) -> float:
        return _mean(self.measures["map"])

    @property
    def map_at(self) -> dict[int, float]:
        """MAP at each cutoff."""
        return {
            int(name.removeprefix("map_cut_")): value
            for name, value in self.summary.items()
            if name.startswith("map_cut_")
        }

    @cached_property
    def per_query(self) -> dict[Any, float]:
        """Each query's average precision."""
        return dict(zip(self.queries, self.measures["map"].tolist(), strict=True))

    @cached_property
    def summary(self) -> dict[str, float]:
        """Totals of the counts and means of the rest, in trec_eval's order."""
        summary: dict[str, float] = {"num_q": len(self.queries)}
        for name, values in self.measures.items():
            summary[name] = _mean(values) if values.dtype.kind == "f" else int(values.sum())
            if name == "map":
                logarithms = np.log(np.maximum(values, LOWEST_FOR_LOGARITHM))
                summary["gm_map"] = float(np.exp(_mean(logarithms)))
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

    def __repr__(self) -> str:
        return f"RankingResult(map={self.map:.4f}, queries={len(self.queries)})"

    def __str__(self) -> str:
        return "\n".join(trec_line(name, "all", value) for name, value in self.summary.items())


def trec_line(name: str, query: str, value: float | str) -> str:
    """A line of trec_eval's output. `query` is printable already."""
    text = f"{value:6.4f}" if isinstance(value, float) else printable(str(value))
    return f"{name:<22}\t{query}\t{text}"


def _mean(values: Array) -> float:
    """Summed one by one, as trec_eval does, so that printed digits round the same way."""
    return float(np.cumsum(values)[-1] / len(values))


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
    measures = {"num_rel": relevant.astype(int), "num_rel_ret": hits.astype(int), "map": values}
    if empty_queries == "one":
        values[relevant == 0] = 1.0
    elif empty_queries == "skip":
        kept = np.flatnonzero(relevant)
        if not len(kept):
            raise InputError("no query has a relevant item")
        queries = list(map(queries.__getitem__, kept.tolist()))
        measures = {name: column[kept] for name, column in measures.items()}
    return RankingResult(queries, measures)
