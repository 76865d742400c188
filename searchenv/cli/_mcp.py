"""`ask` as a tool of the Model Context Protocol, so that a larger agent can delegate its searching."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from pydantic import BaseModel, Field

from searchenv.core.errors import SearchEnvError
from searchenv.core.extras import require
from searchenv.rollout.asking import Found

DESCRIPTION = (
    "Find the documents that are needed to answer a question. A search agent works through a corpus over "
    "several steps, and returns what it found, best first. Give a whole question, not keywords."
)


class Passage(BaseModel):
    id: str
    title: str
    text: str
    length: int = Field(description="Characters in the whole document, which may be more than `text` has.")


class Reply(BaseModel):
    documents: list[Passage]
    answer: str | None


def server(find: Callable[[str], Awaitable[Found]]) -> Any:
    """The caller cannot choose how many rollouts run, so it cannot run up the cost of a question."""
    mcp = require("mcp.server.mcpserver", extra="mcp")
    app = mcp.MCPServer("searchenv", log_level="WARNING")
    hints = require("mcp.types", extra="mcp").ToolAnnotations(read_only_hint=True, open_world_hint=False)

    async def ask(
        question: str,
        max_chars: Annotated[int, Field(ge=0, description="Return at most this much of a document.")] = 4000,
    ) -> Reply:
        try:
            found = await find(question)
        except SearchEnvError as error:  # the SDK hides the message of any other error
            raise mcp.exceptions.ToolError(str(error)) from error
        passages = [
            Passage(id=d.id, title=d.title, text=d.text[:max_chars], length=len(d.text))
            for d, _ in found.hits
        ]
        return Reply(documents=passages, answer=found.answer)

    app.add_tool(ask, description=DESCRIPTION, annotations=hints)
    return app
