"""OpenSearch's clauses for an index, whoever wrote it. A row is a hit."""

from typing import Any

import numpy as np

from searchenv.backends.services.layout import Clause

MAX_NEIGHBOURS = 10_000  # OpenSearch's


def filtered(query: Clause, where: list[Clause]) -> Clause:
    return {"bool": {"must": query, "filter": where}} if where else query


def any_of(clauses: list[Clause]) -> Clause:
    """Their scores add up. It needs at least one, or it would match everything."""
    return {"bool": {"should": clauses}}


def between(column: str, low: Any, high: Any, **options: Any) -> Clause:
    bounds = {name: bound for name, bound in (("gte", low), ("lte", high)) if bound is not None}
    return {"range": {column: bounds | options}}


def neighbours(column: str, vector: np.ndarray, count: int, where: list[Clause]) -> Clause:
    """The k-NN plugin's query. Filters go inside it, or they would only thin out what it found."""
    inside = {"filter": {"bool": {"filter": where}}} if where else {}
    return {"knn": {column: {"vector": vector, "k": min(count, MAX_NEIGHBOURS), **inside}}}
