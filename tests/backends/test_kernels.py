"""Both kernels against exhaustive scoring, which is written out here, and against Tantivy."""

import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import float32

from searchenv.backends.local import indexing
from searchenv.backends.local.backend import LocalBackend
from searchenv.backends.local.batches import Batch
from searchenv.backends.local.postings import layout, writing
from searchenv.backends.local.postings.scorer import KERNELS, CompiledScorer
from searchenv.bench.queries import draw_queries
from searchenv.core import compiled
from tests.backends.folders import found, write_corpus

kernels = compiled.kernels(KERNELS)
pytestmark = pytest.mark.skipif(kernels is None, reason="needs numba")


class Synthetic:
    """Postings of numbered terms. `occurrences` lists each document's in turn."""

    def __init__(self, folder, occurrences, lengths):
        numbers, places = np.unique(occurrences, return_inverse=True)
        writer = writing.PostingsWriter(folder, 1)
        writer.add(0, Batch([*map(str, numbers)], places, lengths, []))
        writer.finish()
        self.scorer, self.size = CompiledScorer(folder, len(lengths), kernels), len(lengths)
        self._occurrences, self._lengths = occurrences, lengths
        self._owners, self._postings = np.repeat(np.arange(self.size), lengths), cache(self._postings)

    def check(self, terms, limit, allowed=None):
        expected = self._exhaustive(terms, limit, allowed)
        for self.scorer.kernel in (kernels.DENSE, kernels.PRUNED, kernels.EITHER):
            assert self.scorer.search([0], {str(t): w for t, w in terms.items()}, limit, allowed) == expected
        return expected

    def _exhaustive(self, terms, limit, allowed):
        scores = np.zeros(self.size, float32)
        for term in sorted(terms, key=lambda term: len(self._postings(term)[0])):
            ranks, saturations = self._postings(term)
            odds = (float32(self.size - len(ranks)) + float32(0.5)) / (float32(len(ranks)) + float32(0.5))
            weight = float32(math.log(float32(1) + odds)) * float32(2.2) * float32(terms[term])
            scores[ranks] += weight * saturations
        ranks = np.flatnonzero(scores if allowed is None else scores * allowed)
        best = ranks[np.argsort(-scores[ranks], kind="stable")[:limit]]
        return list(zip(best.tolist(), scores[best].tolist(), strict=True))

    def _postings(self, term):
        ranks, frequencies = np.unique(self._owners[self._occurrences == term], return_counts=True)
        excess = [max(0, length - 24) for length in self._lengths[ranks].tolist()]
        kept = self._lengths[ranks] - [more % 2 ** max(0, more.bit_length() - 4) for more in excess]
        mean = float32(max(1, self._lengths.sum())) / float32(self.size)
        norms = float32(1.2) * (float32(0.25) + float32(0.75) * kept.astype(float32) / mean)
        return ranks, frequencies.astype(float32) / (frequencies.astype(float32) + norms)


@pytest.fixture(scope="module")
def zipf(tmp_path_factory):
    """More documents than one block of the dense kernel, of lengths from none to hundreds."""
    random = np.random.default_rng(0)
    lengths = random.lognormal(1.8, 1, 70_000).astype(int)
    occurrences = (3000 ** random.random(lengths.sum())).astype(int)
    return Synthetic(tmp_path_factory.mktemp("zipf") / "postings", occurrences, lengths)


TERMS = st.integers(0, 12) | st.integers(0, 200) | st.integers(0, 3100)
WEIGHTS = st.sampled_from([1, 1, 1, 0.25, 2, 7.25])


@settings(max_examples=250)
@given(
    st.dictionaries(TERMS, WEIGHTS, min_size=1, max_size=6) | st.dictionaries(TERMS, WEIGHTS, min_size=12),
    st.sampled_from([1, 2, 10, 10, 100, 700]),
    st.sampled_from([None, None, 2, 97, 20_000]),
)
def test_both_kernels_equal_exhaustive_scoring(zipf, terms, limit, one_in):
    zipf.check(terms, limit, one_in and np.arange(zipf.size) % one_in == 1)


@given(st.integers(0, 2**32), st.integers(1, 3000), st.integers(1, 5), st.integers(1, 20))
def test_they_do_among_many_ties(tmp_path_factory, seed, size, longest, limit):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, longest + 1, size)
    few = Synthetic(
        tmp_path_factory.mktemp("ties") / "postings", random.integers(0, 5, lengths.sum()), lengths
    )
    for count in (1, 2, 5):
        few.check(dict.fromkeys(range(count), 1), limit)
    assert few.check({0: 1}, limit, np.zeros(size, bool)) == []


def test_a_term_can_be_of_any_frequency(tmp_path):
    frequencies = [255, 256, 70_000, 1, 65_536]
    occurrences = np.concatenate([np.arange(70_000) < frequency for frequency in frequencies]).astype(int)
    ranked = Synthetic(tmp_path / "postings", occurrences, np.full(5, 70_000)).check({1: 1}, 5)
    assert [rank for rank, _ in ranked] == [2, 4, 1, 0, 3]


@pytest.mark.slow
def test_a_corpus_can_have_more_documents_than_24_bits_count(tmp_path):
    random, lengths = np.random.default_rng(0), np.zeros(21_000_000, int)
    lengths[random.integers(0, len(lengths), 200_000)] = random.integers(1, 9, 200_000)
    huge = Synthetic(tmp_path / "postings", (500 ** random.random(lengths.sum())).astype(int), lengths)
    ranks = [
        rank
        for terms in ([1], [2, 40, 300], range(20))
        for rank, _ in huge.check(dict.fromkeys(terms, 1), 50)
    ]
    assert max(ranks) > 2**24
    assert min(huge.check({1: 1, 9: 2}, 10, np.arange(len(lengths)) > 2**24))[0] > 2**24


@pytest.mark.parametrize("kind", ["short", "long", "unrelated"])
def test_tantivy_gives_the_same_ranks_and_scores_to_the_last_bit(musique, kind):
    backend = LocalBackend(musique)
    ranker, some = backend._bm25, np.arange(len(backend.store)) % 3 == 0
    queries = [*draw_queries([document.text for document in backend.store], 100, kind), "The Who", "of the"]
    rankings = []
    for ranker.scorer.kernel in (kernels.DENSE, kernels.PRUNED):
        rankings.append([ranker.search(query, 20, allowed) for query in queries for allowed in (None, some)])
        ranker._stop_word_results.cache_clear()
    ranker.scorer = ranker.tantivy
    expected = [ranker.search(query, 20, allowed) for query in queries for allowed in (None, some)]
    assert rankings == [expected, expected] and sum(map(len, expected)) > 3000


def test_a_build_in_many_batches_and_merges_writes_the_same_postings(tmp_path, monkeypatch):
    texts = {f"d{n}": " ".join(f"w{n * k % 97}" for k in range(n % 30)) for n in range(900)}
    whole = write_corpus(tmp_path / "whole", texts)
    monkeypatch.setattr(indexing, "BATCH_DOCUMENTS", 70)
    monkeypatch.setattr(writing, "MERGED_POSTINGS", 500)
    monkeypatch.setattr("searchenv.backends.local.batches.WORDS_KEPT", 10)
    parts = write_corpus(tmp_path / "parts", texts)
    assert {path.name for path in (parts / "postings").iterdir()} == layout.FILES.keys()
    for name in layout.FILES:
        assert (parts / "postings" / name).read_bytes() == (whole / "postings" / name).read_bytes()


def test_a_corpus_with_no_words_finds_nothing(tmp_path):
    assert found(LocalBackend(write_corpus(tmp_path / "c", {"1": "...", "2": ""})), "word") == []


def test_short_terms_of_different_fields_have_different_hashes():
    assert len({layout.hashes_of([term], field) for term in ("ratio", "satin") for field in (0, 1)}) == 4
