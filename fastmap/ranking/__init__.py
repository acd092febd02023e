"""Mean average precision for search, recommendation and image retrieval."""

from fastmap.ranking.lists import map_at_k
from fastmap.ranking.matrices import evaluate_matrix
from fastmap.ranking.result import RankingResult
from fastmap.ranking.runs import evaluate

__all__ = ["RankingResult", "evaluate", "evaluate_matrix", "map_at_k"]
