"""Regex search that means what it means in a folder. Lucene's dialect differs, so it never sees a pattern.

The index proposes documents that have the pattern's plain text, and RE2 decides here. The answer is that of
a complete scan, or else a refusal, which depends on counts alone.
"""

import re
from collections.abc import Iterator

from searchenv.backends.opensearch.layout import any_of
from searchenv.backends.opensearch.pushed import IS_DOCUMENT, RANK, TRIGRAMS, Pushed
from searchenv.backends.opensearch.searches import Searches
from searchenv.backends.patterns import Pattern, matches, tokens_of
from searchenv.backends.services.layout import Clause, Row
from searchenv.core.data import Document
from searchenv.core.errors import ToolError
from searchenv.core.sync import on_thread

FETCH_COST = 50  # a byte that crosses the network is charged as this many scanned
FIRST_PAGE, LARGEST_PAGE = 32, 2000  # documents; a plain word is done after the first page
PAGES_IN_BUDGET = 8  # at least, if the documents are of the usual size


def searched_text(document: Document) -> str:
    """Folded, so that one index serves patterns with `(?i)` and without."""
    return f"{document.title}\n{document.text}".casefold()


def candidates(pattern: Pattern) -> Clause | None:
    """Keeps every document that matches, and others too. None if the pattern needs no three characters."""
    return _needed(iter(tokens_of(pattern.regex)))


async def grep(
    searches: Searches, layout: Pushed, pattern: Pattern, where: list[Clause], limit: int, budget: int
) -> list[Row]:
    """The first rows that match, in the order of their ids' hashes."""
    left = budget // max(pattern.cost, FETCH_COST)
    largest = min(max(left // (PAGES_IN_BUDGET * layout.mean_bytes), 1), LARGEST_PAGE)
    search = {"query": {"bool": {"filter": [*where, candidates(pattern) or IS_DOCUMENT]}}, "sort": [RANK]}
    found, size = list[Row](), min(FIRST_PAGE, largest)
    while True:
        rows = await searches.hits(search | {"size": size})
        documents = list(map(layout.document, rows))
        left -= sum(len(document.title) + len(document.text) for document in documents)
        if left < 0:
            raise ToolError(
                "too many documents might match. Put a rare word in the pattern, use fewer wildcards, "
                "or use filters if you have them"
            )
        is_match = await on_thread("search", _matching, pattern.regex, documents, threads=0)
        found += [row for row, keep in zip(rows, is_match, strict=True) if keep]
        if len(found) >= limit or len(rows) < size:
            return found[:limit]
        search["search_after"], size = rows[-1]["sort"], min(4 * size, largest)


def _matching(regex: str, documents: list[Document]) -> list[bool]:
    """An absent title is no match, and nor is an absent text."""
    parts = [part for document in documents for part in (document.title, document.text)]
    matched = matches(regex, parts) if parts else ()
    found = [bool(part and match) for part, match in zip(parts, matched, strict=True)]
    return [title or text for title, text in zip(found[::2], found[1::2], strict=True)]


def _needed(tokens: Iterator[re.Match[str]]) -> Clause | None:
    """Reads to the end of the present group. An atom is a plain character, a clause, or None for unknown."""
    branches: list[list[str | Clause | None]] = [[]]
    for token in tokens:
        atoms = branches[-1]
        if token["close"]:
            break
        if token["bar"]:
            branches.append([])
        elif token["open"]:
            atoms.append(_needed(tokens))
        elif token["repeat"] and atoms:
            is_needed = token[0][0] == "+" or int(token["least"] or 0) > 0
            atoms[-1] = atoms[-1] if is_needed and isinstance(atoms[-1], dict) else None
        elif not token["flags"]:
            atoms.append(token["literal"] and token[0][-1])
    needs = list(map(_all_of, branches))
    return None if None in needs else needs[0] if len(needs) == 1 else any_of(needs)


def _all_of(atoms: list[str | Clause | None]) -> Clause | None:
    clauses, run = [atom for atom in atoms if isinstance(atom, dict)], ""
    for atom in [*atoms, None]:
        if isinstance(atom, str):
            run += atom
            continue
        if len(run) >= 3:  # cut to its length as written, which bounds the number of clauses
            clauses.append({"match": {TRIGRAMS: {"query": run.casefold()[: len(run)], "operator": "and"}}})
        run = ""
    return {"bool": {"filter": clauses}} if len(clauses) > 1 else next(iter(clauses), None)
