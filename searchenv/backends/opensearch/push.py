"""Uploads a corpus folder to an index of its own. The name that was asked for is an alias, made last.

So a push appears whole or not at all, and what it replaces answers until then. Progress is kept in the index,
so the same command resumes from any machine.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson
import xxhash

from searchenv.backends.local.batches import Batcher
from searchenv.backends.opensearch import pushed
from searchenv.backends.opensearch.admin import DEADLINE, TIMEOUT, Admin, creation
from searchenv.backends.opensearch.cluster import Cluster
from searchenv.backends.opensearch.grep import searched_text
from searchenv.backends.services import upload
from searchenv.backends.services.pushed import label_values, row_id
from searchenv.backends.text import analysis_of
from searchenv.core.data import Document
from searchenv.core.errors import ConfigError, CorpusError, DataError
from searchenv.core.text import shorten

BATCH_ROWS, BATCH_BYTES = 5000, 4 << 20  # Amazon's smallest nodes take 10 MiB a request
DOCUMENT_BYTES = 16 << 20  # its row is three times as large, and OpenSearch takes 100 MiB a request
SHARD_DOCUMENTS = 10_000_000
LONGEST_NAME = 200
READ_ONLY = "index.blocks.write"


async def push(
    folder: Path,
    cluster: Cluster,
    *,
    filters: Sequence[str] | None = None,
    regex: bool = True,
    replace: bool = False,
    ann: bool | None = None,
    shards: int | None = None,
    replicas: int | None = None,
    advance: Callable[[int], None] = lambda count: None,
    tell: Callable[[str], None] = lambda line: None,
) -> dict[str, Any]:
    """Make the address a read-only copy of the corpus. Returns what was done, as figures.

    Args:
        filters: The metadata fields that can be filtered on; by default, all.
        replace: Whether to delete whatever else has the name.
        ann: Whether vectors go in the k-NN plugin's graph; by default, if the folder has a graph.
        replicas: Further copies of each shard, as far as there are nodes for them; at first, 1.
    """
    address, name = cluster.address, cluster.address.index
    if len(name) > LONGEST_NAME:
        raise ConfigError(f"the name of a pushed index has at most {LONGEST_NAME} characters")
    named = await cluster.indexes(name, DEADLINE, TIMEOUT)  # first: wrong credentials before any long work
    source = upload.Folder(folder)
    record = _record_of(source, filters, regex, ann, shards)
    admin = Admin(cluster, f"{name}-searchenv-{record.digest}")
    if not replace and (others := named.keys() - {admin.index}):
        theirs = pushed.Record.of(named[min(others)], address)
        raise upload.occupied(address, theirs.unlike(record) if theirs else upload.FOREIGN)
    record = await _begin(admin, record, replace)
    advance(start := record.uploaded)
    if not record.verified:
        await _send(source, admin, record, advance)
    if (count := await admin.count()) != record.documents:
        raise record.miscounted(address, count)
    tasks = await _write_tasks(admin, record, source.tasks or "")
    await admin.set({READ_ONLY: True})
    if not record.verified:
        tell("Merging its segments, and then making its replicas")
        await admin.merge()
        await admin.refresh()
    if replicas is not None or not record.verified:
        await admin.set({"index.auto_expand_replicas": f"0-{1 if replicas is None else replicas}"})
    await admin.wait_for_replicas(tell)
    record.verified, record.tasks = True, tasks
    await admin.note(record)
    await _publish(cluster, admin, named, replace)
    health = await admin.health()
    return upload.figures(address, record, start, bool(tasks)) | {
        "index": admin.index,
        "shards": record.shards,
        "replicas": health["active_shards"] // record.shards - 1,
    }


def _record_of(
    source: upload.Folder, filters: Sequence[str] | None, regex: bool, ann: bool | None, shards: int | None
) -> pushed.Record:
    vectors = source.manifest.get("vectors")
    if ann and not vectors:
        raise ConfigError("--ann needs a corpus with vectors; index it with --embedder")
    return pushed.Record(
        **source.described(filters, _check_size),
        regex=regex,
        ann=bool(vectors and vectors["ann"]) if ann is None else ann,
        shards=shards or max(math.ceil(len(source.store) / SHARD_DOCUMENTS), 1),
        bytes=sum(source.store.columns[column][1][-1] for column in ("title", "text")),
    )


def _check_size(document: Document) -> None:
    if len(orjson.dumps([document.id, document.title, document.text, document.metadata])) > DOCUMENT_BYTES:
        raise DataError(f"document {shorten(document.id)!r} is over 16 MiB; index the corpus in chunks")


async def _begin(admin: Admin, record: pushed.Record, replace: bool) -> pushed.Record:
    """The record of the earlier push that this one continues, or else `record`, in a new index."""
    if index := await admin.described():
        # A write to an index that someone has just deleted makes a new one, without our mappings.
        if index["mappings"].get("dynamic") == "strict":
            try:
                theirs = pushed.Record.of(index, admin.index)
            except CorpusError:
                if not replace:
                    raise
            else:
                if theirs and (not replace or await _is_sound(admin, theirs)):
                    return theirs
        await admin.delete()
    await admin.create(record)
    return record


async def _is_sound(admin: Admin, theirs: pushed.Record) -> bool:
    if (await admin.health())["status"] == "red":
        return False
    await admin.refresh()
    return theirs.uploaded <= await admin.count() <= theirs.documents


async def _send(
    source: upload.Folder, admin: Admin, record: pushed.Record, advance: Callable[[int], None]
) -> None:
    async def arrived(count: int) -> None:
        record.uploaded += count
        await admin.note(record)
        advance(count)

    await admin.set({READ_ONLY: False})
    batches = upload.batched(_creations(source, record), len, BATCH_ROWS, BATCH_BYTES)
    await upload.send(batches, admin.write, arrived)
    await admin.refresh()
    if (await admin.described() or {}).get("mappings", {}).get("dynamic") != "strict":
        raise CorpusError(f"{admin.index} was deleted during the push; run it again")


def _creations(source: upload.Folder, record: pushed.Record) -> Iterator[bytes]:
    terms_of = Batcher(analysis_of(record.language, record.analysis).index_terms)

    def terms(text: str) -> str:
        """Cut at ASCII spaces only, as a folder's text is."""
        return "".join([terms_of[word.decode()] for word in text.encode().split()])

    for rank, (document, place, vector) in enumerate(source.entries(record.uploaded), record.uploaded):
        title = terms(document.title)
        row = {
            "id": document.id,
            "title": document.title,
            "text": document.text,
            "metadata": orjson.dumps(document.metadata).decode(),  # as text, which OpenSearch keeps as it is
            pushed.RANK: rank,
            pushed.WORDS: title + terms(document.text),
            pushed.TITLE_WORDS: title,
            **({pushed.TRIGRAMS: searched_text(document)} if record.regex else {}),
            **record.filter_values(document),
            **label_values(document, place),
            **record.vector_values(vector),
        }
        yield creation(row_id(document.id), row)


async def _write_tasks(admin: Admin, record: pushed.Record, packed: str) -> tuple[str, ...]:
    """The ids of their rows. Earlier tasks stay, for a run that has yet to read them."""
    parts = [packed[at : at + BATCH_BYTES] for at in range(0, len(packed), BATCH_BYTES)]
    ids = tuple(f"tasks-{xxhash.xxh3_128_hexdigest(part.encode())}" for part in parts)
    if ids != record.tasks or not record.verified:
        await admin.set({READ_ONLY: False})
        for id, part in zip(ids, parts, strict=True):
            await admin.write([creation(id, {pushed.TASKS: part})])
        await admin.refresh()
    return ids


async def _publish(cluster: Cluster, admin: Admin, named: dict[str, Any], replace: bool) -> None:
    """Moves the name in one step. Of what had it, an index that is ours and has no other alias is deleted."""
    name = cluster.address.index
    actions: list[dict[str, Any]] = [{"add": {"index": admin.index, "alias": name}}]
    for index in named.keys() - {admin.index}:
        if index == name:
            actions.append({"remove_index": {"index": name}})
        else:
            actions.append({"remove": {"index": index, "alias": name}})
    await admin.change_aliases(actions)
    versions = await cluster.indexes(f"{name}-searchenv-*", DEADLINE, TIMEOUT) if replace else {}
    for index, described in versions.items():
        is_ours = re.fullmatch(rf"{re.escape(name)}-searchenv-[0-9a-f]{{16}}", index)
        if is_ours and index != admin.index and not described["aliases"]:
            await Admin(cluster, index).delete()
