"""A tool that is not search: read-only SQL over a SQLite file, beside the built-in tools.

Name it in a config, and set SQL_TOOL_DATABASE to the file:

    env: searchenv/Answer-v1
    tools: [search, read, "examples.sql_tool:sql", submit_answer]
    reward: {answer: 1, "examples.sql_tool:few_queries": 0.05}
"""

import asyncio
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import searchenv

MAX_ROWS = 20
MAX_STEPS = 1_000_000  # counted, not timed: a slow query must be the model's mistake on any machine
MAX_VALUE_BYTES = 100_000

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


@searchenv.tool
async def sql(ctx: searchenv.Context, query: str) -> str:
    """Run one SQLite SELECT. The table sqlite_master describes the others.

    Args:
        query: The statement. At most 20 rows come back.
    """
    ctx.state["queries"] = ctx.state.get("queries", 0) + 1
    return await asyncio.to_thread(_select, query)


def few_queries(record: searchenv.Record) -> float:
    """A reward part: 1 for answering after at most three queries."""
    return float(record.answer is not None and record.state.get("queries", 0) <= 3)


def _select(query: str) -> str:
    address = Path(os.environ["SQL_TOOL_DATABASE"]).resolve().as_uri() + "?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as database:
        database.execute("SELECT 1 FROM sqlite_master")  # a missing or damaged file raises here: our failure
        database.set_authorizer(_only_reading)
        database.set_progress_handler(lambda: 1, MAX_STEPS)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        try:
            cursor = database.execute(query)
            rows = cursor.fetchmany(MAX_ROWS + 1)
        except (sqlite3.Error, ValueError) as error:
            raise searchenv.ToolError("too costly" if str(error) == "interrupted" else str(error)) from None
    lines = [[column[0] for column in cursor.description or ()], *rows[:MAX_ROWS]]
    return "\n".join(" | ".join(map(str, line)) for line in lines) + "\n[more rows]" * (len(rows) > MAX_ROWS)


def _only_reading(action: int, first: str | None, second: str | None, *where: str | None) -> int:
    unrepeatable = action == sqlite3.SQLITE_FUNCTION and second in ("random", "randomblob")
    return sqlite3.SQLITE_OK if action in _READING and not unrepeatable else sqlite3.SQLITE_DENY
