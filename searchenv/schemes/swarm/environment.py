"""Swarm-v0: Search-v1, played by a team."""

from searchenv.core.registry import register
from searchenv.envs.kinds import FINDING, SEARCH, Kind
from searchenv.schemes.swarm import tools
from searchenv.schemes.swarm.rewards import measure_team
from searchenv.schemes.swarm.team import Team

_TEAM = (
    "You are agent 1 of a team. Where the work has independent parts, call {fork} for each part that another "
    "agent should do. Agents talk with {send} and {wait}, and share document ids. "
    "Every agent reports what it found, or nothing, and the reports are merged.",
    "You lead a team, as its agent 1. Hand independent parts of the work to new agents with {fork}; use "
    "{send} and {wait} to talk. Ids mean the same to all of you. Each agent's report, even an empty one, is "
    "merged with the others.",
)
*_OPENING, _REPORT = tuple(SEARCH.instructions)
_TOOLS = (*FINDING, "fork", "send", "wait", "report_helpful_ids")

register("tool", "fork", tools.fork)
register("tool", "send", tools.send)
register("tool", "wait", tools.wait)
_SWARM = Kind((*_OPENING, _TEAM, _REPORT), _TOOLS, "swarm", measure=measure_team, team=Team)
register("env", "searchenv/Swarm-v0", _SWARM)
