"""Uploads a corpus folder. Until its rows are counted the namespace is marked partial, and cannot be opened.

Progress is kept in the namespace itself, so the same command resumes from any machine.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from searchenv.backends.local.manifest import TASKS
from searchenv.backends.services import upload
from searchenv.backends.services.layout import Row
from searchenv.backends.turbopuffer import pushed
from searchenv.backends.turbopuffer.admin import Admin
from searchenv.core.data import Document
from searchenv.core.errors import BackendError, CorpusError

BATCH_ROWS, BATCH_BYTES = 10_000, 16 << 20


async def push(
    folder: Path,
    admin: Admin,
    *,
    filters: Sequence[str] | None = None,
    regex: bool = True,
    replace: bool = False,
    advance: Callable[[int], None] = lambda count: None,
    tell: Callable[[str], None] = lambda line: None,
) -> dict[str, Any]:
    """Make the namespace a read-only copy of the corpus. Returns what was done, as figures.

    Args:
        filters: The metadata fields that can be filtered on; by default, all.
        replace: Whether to delete whatever else the namespace holds.
    """
    exists = await admin.exists()  # first, so that a wrong key is refused before any long work
    source = upload.Folder(folder)
    record = pushed.Record(**source.described(filters, partial(_check_size, tell)), regex=regex, labels=True)
    if (tasks := source.tasks) and len(tasks) > pushed.VALUE_BYTES:
        tell(f"The default tasks are too large to store there; name {folder / TASKS} as `tasks`")
        tasks = None
    before, old_tasks = await _what_is_there(admin, record, replace, tell) if exists else (None, None)
    record.uploaded = start = before.uploaded if before else 0
    if before and not before.labels:
        record.labels = False
        tell("Labels on parents and titles will not resolve there until it is pushed with --replace")
    advance(start)
    if before and before.verified and old_tasks == tasks:
        record.verified = True
    elif before:
        await admin.set_read_only(False)
    await _send(source, admin, record, advance)
    await admin.wait_until_indexed(tell)
    if (count := await admin.count() - 1) != record.documents:
        await admin.set_read_only(False)
        record.uploaded, record.verified = 0, False
        await _write(admin, record, [])
        advice = "push it again" if count < record.documents else "push it with --replace"
        message = f"{admin.address} holds {count:,} documents, not {record.documents:,}; {advice}"
        raise BackendError(message, retryable=False)
    if not record.verified:
        record.verified = True
        await _write(admin, record, [], tasks)
        await admin.wait_until_indexed(tell)
    await admin.set_read_only(True)
    await admin.warm()
    return upload.figures(admin.address, record, start, tasks is not None)


async def _send(
    source: upload.Folder, admin: Admin, record: pushed.Record, advance: Callable[[int], None]
) -> None:
    async def arrived(count: int) -> None:
        record.uploaded += count
        advance(count)

    rows = (record.row(*entry) for entry in source.entries(record.uploaded))
    batches = upload.batched(rows, lambda row: len(orjson.dumps(row)), BATCH_ROWS, BATCH_BYTES)
    await upload.send(batches, partial(_write, admin, record), arrived)


async def _write(admin: Admin, record: pushed.Record, rows: list[Row], tasks: str | None = None) -> None:
    """Each batch also records how many documents had arrived, without a gap, when it left."""
    await admin.write(upsert_rows=[*rows, record.own_row(tasks)], **record.schema_for_write())


def _check_size(tell: Callable[[str], None], document: Document) -> None:
    characters = len(document.title) + len(document.text)
    is_large = characters + len(orjson.dumps(document.metadata)) > pushed.VALUE_BYTES // 4
    if is_large and len(pushed.text_values(document, "0" * 8)["words"]) <= characters:
        tell(f"Only the first 8 MiB of document {document.id!r} can be searched; all can be read")


async def _what_is_there(
    admin: Admin, ours: pushed.Record, replace: bool, tell: Callable[[str], None]
) -> tuple[pushed.Record | None, str | None]:
    """The record and tasks of an earlier push of this corpus. Anything else is refused, or deleted."""
    metadata, holds = await admin.metadata(), upload.FOREIGN
    if pushed.RECORD in metadata["schema"]:
        await admin.wait_until_indexed(tell)
        rows = await admin.rows(**pushed.RECORD_QUERY, include_attributes=[pushed.RECORD, pushed.TASKS])
        try:
            theirs = pushed.Record.from_rows(rows, admin.address)
        except CorpusError:
            if not replace:
                raise
        else:
            ignored = {"uploaded", "verified"} if replace else {"uploaded", "verified", "labels"}
            same = theirs.model_dump(exclude=ignored) == ours.model_dump(exclude=ignored)
            if same and not (replace and await admin.count() > ours.documents + 1):
                return theirs, rows[0].get(pushed.TASKS)
            holds = theirs.unlike(ours)
    if not replace:
        raise upload.occupied(admin.address, holds)
    await admin.set_read_only(False)
    await admin.delete()
    return None, None
