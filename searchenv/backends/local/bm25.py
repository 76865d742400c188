"""BM25 over a Tantivy index. Queries are built from analysed terms, so no parser sees the model's text."""

import json
import os
import tempfile
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tantivy
from tantivy import Occur

from searchenv.backends.analysis import analyzer, indexable, phrase_test, query_terms
from searchenv.backends.local.bounded import search_bounded
from searchenv.backends.local.exact import is_worth_planning, search_exact
from searchenv.backends.local.layers import Ranked, Term, best_first
from searchenv.backends.local.store import Store

FIELDS = ("words", "title")
MAX_TERMS = 128  # distinct terms in a query; its cost follows their postings
PHRASE_CANDIDATES = 200
HITS_PER_NAMED_RANK = 4  # naming a rank in a query costs about as much as fetching this many hits
WRITER_HEAP_BYTES = 1_000_000_000
LONGEST_INTERSECTION = 100_000  # postings of the rarest term


def write_index(store: Store, folder: Path, language: str, advance: Callable[[int], None]) -> None:
    """Index the store by rank on one thread, so that Tantivy's own tie order is the order of id hashes."""
    schema = tantivy.SchemaBuilder()
    for name in FIELDS:
        schema.add_text_field(name, tokenizer_name="searchenv", index_option="freq")
    schema.add_unsigned_field("rank", fast=True, indexed=True)
    folder.mkdir()
    index = tantivy.Index(schema.build(), str(folder))
    index.register_tokenizer("searchenv", analyzer(language))
    writer = index.writer(WRITER_HEAP_BYTES, num_threads=1)
    for rank in range(len(store)):
        document, entry = store.at(rank), tantivy.Document()
        entry.add_text("words", indexable(f"{document.title}\n{document.text}"))
        entry.add_text("title", indexable(document.title))
        entry.add_unsigned("rank", rank)
        writer.add_document(entry)
        advance(1)
    writer.commit()
    writer.wait_merging_threads()


class Bm25:
    def __init__(self, folder: Path, store: Store, language: str, budget: int = 0) -> None:
        self._store, self._language, self._budget = store, language, budget
        # There are few such queries, each is slow, and a policy that has collapsed may send nothing else.
        self._stop_word_results = lru_cache(1024)(self._search_stop_words)
        self._schema, self._searcher = _open(folder)
        self._first_ranks = _first_ranks(folder, self._searcher)

    def search(self, text: str, limit: int, allowed: np.ndarray | None = None) -> Ranked:
        """`allowed` says for each rank whether it passes the filters."""
        limit = min(limit, len(self._store))  # Tantivy panics on 0, and allocates for whatever it is given
        if limit < 1:
            return []
        if terms := query_terms(text, self._language):
            return self._search(("words",), terms, limit, allowed)
        words = tuple(query_terms(text, self._language, drop_stop_words=False))
        if allowed is None:
            return list(self._stop_word_results(words, limit, None))
        return self._search_stop_words(words, limit, allowed)

    def are_rare(self, terms: Collection[str], most: int) -> bool:
        """Whether at most so many documents hold all of these terms. No, if finding out would be slow."""
        rarest = min(self._searcher.doc_freq("words", term) for term in terms)
        if rarest <= most or len(terms) == 1 or rarest > LONGEST_INTERSECTION:
            return rarest <= most
        every = tantivy.Query.boolean_query([(Occur.Must, self._term("words", term, 1)) for term in terms])
        return len(self._searcher.search(every, most + 1, count=False).hits) <= most

    def _search(
        self, fields: Sequence[str], terms: Sequence[str], limit: int, allowed: np.ndarray | None
    ) -> Ranked:
        may_skip = allowed is None and len(fields) == 1 and is_worth_planning(len(self._store), len(terms))
        if not self._budget and not may_skip:
            each = [self._any_of(field, terms) for field in fields]
            return self._top_allowed(each[0] if len(each) == 1 else _either(each), limit, allowed)
        weighed = [
            Term(self._term(field, term, repeats), self._searcher.doc_freq(field, term), repeats)
            for field in fields
            for term, repeats in _counted(terms)
        ]
        top = partial(self._top_allowed, limit=limit, allowed=allowed)
        if self._budget:
            return search_bounded(weighed, self._budget, len(self._store), limit, top)
        return search_exact(weighed, len(self._store), limit, top)

    def _search_stop_words(self, terms: Sequence[str], limit: int, allowed: np.ndarray | None) -> Ranked:
        """Stop words alone are a name ("The Who"): titles count too, and the words in order count double."""
        if not terms:
            return []
        holds_phrase, rescored, doubled = phrase_test(terms, self._language), [], 0
        for rank, score in self._search(FIELDS, terms, max(limit, PHRASE_CANDIDATES), allowed):
            document = self._store.at(rank)
            has_phrase = holds_phrase(f"{document.title} {document.text[:5000]}")
            rescored.append((rank, score * (2 if has_phrase else 1)))
            if (doubled := doubled + has_phrase) == limit:  # no later candidate can overtake these
                break
        return sorted(rescored, key=best_first)[:limit]

    def _any_of(self, field: str, terms: Sequence[str]) -> tantivy.Query:
        return _either([self._term(field, term, repeats) for term, repeats in _counted(terms)])

    def _term(self, field: str, term: str, repeats: int) -> tantivy.Query:
        query = tantivy.Query.term_query(self._schema, field, term, "freq")
        return query if repeats == 1 else tantivy.Query.boost_query(query, repeats)

    def _top_allowed(self, query: tantivy.Query, limit: int, allowed: np.ndarray | None) -> Ranked:
        """Tantivy takes no bitmap. Fetch deeper and sift, until naming each allowed rank would cost less."""
        if allowed is None:
            return self._top(query, limit)
        if not (count := int(np.count_nonzero(allowed))):
            return []
        depth = 2 * limit * len(allowed) // count
        while depth < HITS_PER_NAMED_RANK * count:
            ranked = self._top(query, depth)
            kept = [hit for hit in ranked if allowed[hit[0]]]
            if len(kept) >= limit or len(ranked) < depth:
                return kept[:limit]
            depth *= 8
        ranks = tantivy.Query.term_set_query(self._schema, "rank", np.flatnonzero(allowed).tolist())
        both = [(Occur.Must, query), (Occur.Must, tantivy.Query.const_score_query(ranks, 0.0))]
        return self._top(tantivy.Query.boolean_query(both), limit)

    def _top(self, query: tantivy.Query, limit: int) -> Ranked:
        if self._first_ranks == [0]:
            return [(at.doc, score) for score, at in self._searcher.search(query, limit, count=False).hits]
        # The order of segments differs between builds, so a tie at the cut has to be fetched whole.
        wanted = limit + 32
        hits = self._searcher.search(query, wanted, count=False).hits
        while len(hits) == wanted and hits[-1][0] == hits[limit - 1][0]:
            wanted *= 16
            hits = self._searcher.search(query, wanted, count=False).hits
        if self._first_ranks:  # reading the field would take half a millisecond at ten million documents
            ranks: list[Any] = [self._first_ranks[at.segment_ord] + at.doc for _, at in hits]
        else:
            ranks = self._searcher.fast_field_values("rank", [at for _, at in hits])
        ranked = [(rank, score) for rank, (score, _) in zip(ranks, hits, strict=True)]
        return sorted(ranked, key=best_first)[:limit]


def _either(queries: list[tantivy.Query]) -> tantivy.Query:
    return tantivy.Query.boolean_query([(Occur.Should, query) for query in queries])


def _counted(terms: Sequence[str]) -> list[tuple[str, int]]:
    counts: dict[str, int] = {}
    for term in terms:
        counts[term] = counts.get(term, 0) + 1
    return list(counts.items())[:MAX_TERMS]


def _first_ranks(folder: Path, searcher: tantivy.Searcher) -> list[int]:
    """Each segment's first rank. Empty if a sample shows that a merge has joined segments out of order."""
    firsts = []
    for segment, entry in enumerate(json.loads((folder / "meta.json").read_bytes())["segments"]):
        places = np.linspace(0, entry["max_doc"] - 1, 256, dtype=int).tolist()
        addresses = [tantivy.DocAddress(segment, place) for place in places]
        ranks: list[Any] = searcher.fast_field_values("rank", addresses)
        if ranks != [ranks[0] + place for place in places]:
            return []
        firsts.append(ranks[0])
    return firsts


def _open(folder: Path) -> tuple[tantivy.Schema, tantivy.Searcher]:
    if not all(os.access(path, os.W_OK) for path in (folder, *folder.glob(".*.lock"))):
        # Tantivy takes a lock file even to read. Once the files are mapped, the links can go.
        with tempfile.TemporaryDirectory() as links:
            for path in folder.iterdir():
                if path.suffix != ".lock":
                    Path(links, path.name).symlink_to(path.resolve())
            return _open(Path(links))
    index = tantivy.Index.open(str(folder))
    index.config_reader("manual")
    return index.schema, index.searcher()
