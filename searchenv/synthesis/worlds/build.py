"""Writes a world as an ordinary corpus folder. The same settings give the same documents and tasks."""

import os
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from math import comb
from pathlib import Path
from typing import Any

import orjson

from searchenv.backends.text import analysis_of
from searchenv.core.data import Document, Task
from searchenv.core.errors import ConfigError
from searchenv.core.hashing import derive_seed
from searchenv.core.log import logger
from searchenv.ingest.build import Progress, building, no_progress
from searchenv.synthesis.wide import MAX_WIDTH, widen
from searchenv.synthesis.worlds import facts, names
from searchenv.synthesis.worlds.asking import ask
from searchenv.synthesis.worlds.island import Island, entity_counts
from searchenv.synthesis.worlds.schema import DOMAINS, Domain, domain

ENTITIES = "entities.txt"
ISLAND_DOCUMENTS = 150
SMALLEST_ISLAND = 40
MAX_HOPS = 5
SPLITS = ("train", "dev", "test")
MIXED = DOMAINS[:3]


def world(
    out: str | os.PathLike[str],
    *,
    documents: int = 5000,
    tasks: int | None = None,
    seed: int = 0,
    domains: Sequence[str] = MIXED,
    hops: Sequence[int] | None = None,
    comparisons: float = 0.2,
    vocabulary: int | None = None,
    relations: int | None = None,
    width: int = 1,
    embedder: str | None = None,
    embedder_options: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> Path:
    """Generate a fictional corpus with exactly labelled tasks, in splits `train`, `dev` and `test`.

    Args:
        tasks: By default a fifth as many as documents, and at most 50,000.
        domains: Any of encyclopaedia, filings and emails; or `simple` alone, for very small models.
        hops: The numbers of documents that a question may need: by default 1 to 5, and 1 or 2 in `simple`.
        comparisons: The share of multi-hop questions that compare two things.
        vocabulary: In `simple`, how many words all names are made of; 64 by default.
        relations: In `simple`, how many of its three relations to use.
        width: How many independent questions make one task. By default they then have up to 3 hops, and
            there are as many questions in all.
    """
    domains = (domains,) if isinstance(domains, str) else tuple(dict.fromkeys(domains))
    simple = "simple" in domains
    if not 1 <= width <= MAX_WIDTH:
        raise ConfigError(f"width must be from 1 to {MAX_WIDTH}, not {width}")
    longest = 2 if simple else MAX_HOPS if width == 1 else 3
    settings = Settings(
        documents=documents,
        tasks=min(documents // 5, 50_000) if tasks is None else tasks * width,
        seed=seed,
        domains=domains,
        hops=tuple(range(1, longest + 1) if hops is None else hops),
        comparisons=comparisons,
        vocabulary=64 if simple and vocabulary is None else vocabulary,
        relations=3 if simple and relations is None else relations,
    )
    out, asked = Path(out).expanduser(), list[Task]()
    with building(out, analysis_of("english"), embedder, embedder_options or {}, progress) as build:
        build.store_documents(_generate(settings, build.folder, asked))
        random.Random(seed).shuffle(asked)  # so that the first few are a fair sample
        made = asked if width == 1 else widen(asked, width, seed=seed)
        if asked and not made:
            raise ConfigError(f"no split has {width} independent questions; ask for more documents or tasks")
        build.store_tasks(made)
        build.index()
    if len(asked) < settings.tasks:
        logger.warning("found only %d distinct questions; a world of more documents has more", len(asked))
    return out


@dataclass(frozen=True)
class Settings:
    documents: int
    tasks: int
    seed: int
    domains: tuple[str, ...]
    hops: tuple[int, ...]
    comparisons: float
    vocabulary: int | None
    relations: int | None

    def __post_init__(self) -> None:
        if not self.domains or not set(self.domains) <= set(DOMAINS):
            raise ConfigError(f"unknown domain in {list(self.domains)}; choose from {', '.join(DOMAINS)}")
        if "simple" not in self.domains and (self.vocabulary, self.relations) != (None, None):
            raise ConfigError("vocabulary and relations are settings of the simple domain only")
        if "simple" in self.domains and len(self.domains) > 1:
            raise ConfigError("the simple domain cannot be mixed with others")
        if not self.hops:
            raise ConfigError("hops must name at least one length")
        fewest = SMALLEST_ISLAND * len(SPLITS) * len(self.domains)
        limits = [
            ("documents", self.documents, fewest, 10**8),
            ("tasks", self.tasks, 1, 10**7),
            ("comparisons", self.comparisons, 0, 1),
            ("vocabulary", self.vocabulary, 16, names.LARGEST_VOCABULARY),
            ("relations", self.relations, 1, 3),
            *(("hops", hops, 1, MAX_HOPS) for hops in self.hops),
        ]
        for name, value, low, high in limits:
            if value is not None and not low <= value <= high:
                raise ConfigError(f"{name} must be from {low:,} to {high:,}, not {value}")
        if self.vocabulary and comb(self.vocabulary, 4) < self.documents:
            raise ConfigError(f"a vocabulary of {self.vocabulary} is too small for so many documents")

    def wording(self, name: str) -> Domain:
        whole = domain(name)
        if self.relations is None:
            return whole
        kinds = {key: replace(kind, pages=kind.pages[: self.relations]) for key, kind in whole.kinds.items()}
        return replace(whole, kinds=kinds, relations=dict(list(whole.relations.items())[: self.relations]))


def _generate(settings: Settings, folder: Path, tasks: list[Task]) -> Iterator[Document]:
    """Yields the documents. Meanwhile it writes the facts and names into `folder`, and fills `tasks`."""
    wordings = list(map(settings.wording, settings.domains))
    per_domain = settings.documents // len(wordings)
    each = max(per_domain // ISLAND_DOCUMENTS, min(10, per_domain // SMALLEST_ISLAND))  # ten make 80/10/10
    held_out, count = max(1, round(each / 10)), each * len(wordings)
    sizes, rng = _shares(settings.documents, count), random.Random(derive_seed("names", settings.seed))
    if settings.vocabulary:
        needed = sum(sum(entity_counts(wordings[0], len(size)).values()) for size in sizes)
        fresh = names.closed_names(rng, settings.vocabulary, needed)
    else:
        fresh = names.fresh_words(rng, settings.documents)

    with open(folder / facts.FILE, "wb") as table, open(folder / ENTITIES, "w", encoding="utf-8") as listed:
        header = {"format": facts.FORMAT, "version": facts.VERSION, "settings": asdict(settings)}
        table.write(orjson.dumps(header) + b"\n")
        for number, (size, quota) in enumerate(zip(sizes, _shares(settings.tasks, count), strict=True)):
            place, wording = number // len(wordings), wordings[number % len(wordings)]
            rng = random.Random(derive_seed("island", settings.seed, number))
            island = Island(f"{wording.name}-{place}", wording, len(size), fresh, rng)
            split = "test" if place < held_out else "dev" if place < 2 * held_out else "train"
            lengths = [settings.hops[index % len(settings.hops)] for index in quota]
            tasks += ask(island, lengths, settings.comparisons, split)
            table.writelines(orjson.dumps(fact) + b"\n" for fact in island.facts)
            listed.writelines(f"{name}\n" for name in island.names)
            yield from island.documents


def _shares(total: int, parts: int) -> list[range]:
    return [range(total * part // parts, total * (part + 1) // parts) for part in range(parts)]
