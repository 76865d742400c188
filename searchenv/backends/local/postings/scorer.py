"""Ranks by the compiled kernels."""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from searchenv.backends.local.postings import layout
from searchenv.backends.local.store import Ranked
from searchenv.backends.text.contract import Weights

KERNELS = "searchenv.backends.local.postings.kernels"

_EVERY_DOCUMENT = np.zeros(0, bool)


class CompiledScorer:
    def __init__(self, folder: Path, documents: int, kernels: Any) -> None:
        self._postings = (*(_map(folder / name, dtype) for name, dtype in layout.FILES.items()), documents)
        self._search, self.kernel = kernels.search, kernels.EITHER
        self.name = {16: "compiled, with AVX-512", 8: "compiled, with AVX2"}.get(kernels.LANES, "compiled")

    def search(self, fields: Sequence[int], terms: Weights, limit: int, allowed: np.ndarray | None) -> Ranked:
        hashes = b"".join([layout.hashes_of(terms, field) for field in fields])
        boosts = array("f", [*terms.values()]).tobytes() * len(fields)
        allowed = _EVERY_DOCUMENT if allowed is None else allowed
        return self._search(*self._postings, hashes, boosts, limit, allowed, self.kernel)


def _map(path: Path, dtype: np.dtype) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.zeros(0, dtype)
