"""A team's agents as one record and one trajectory. What an agent inherited counts for its parent."""

from collections import Counter
from dataclasses import replace

from searchenv.core.record import Agent, Message, Note, Outcome, Record, TeamRecord, Trajectory
from searchenv.envs.tokens import TokenEpisode
from searchenv.episode.episode import Episode
from searchenv.rollout.asking import fuse_reports
from searchenv.schemes.swarm.member import Member


def record(members: list[Member], notes: list[Note], rounds: int, budget: int) -> Record:
    records, agents, start = [member.episode.record for member in members], list[Agent](), 0
    for member, own in zip(members, records, strict=True):
        end = start + len(_messages(member))
        agents.append(
            Agent(
                number=member.number,
                parent=member.parent.number if member.parent else None,
                first_turn=member.first_turn,
                outcome=own.outcome or Outcome.FAILED,
                ranking=own.ranking,
                shown=list(member.episode.ledger.seen)[member.first_seen :],
                calls=own.calls[member.first_call :],
                tokens=member.episode.used_tokens - member.first_token,
                messages=(start, end),
                state=own.state,
            )
        )
        start = end
    lead, config = members[0].episode, members[0].episode.setup.config
    return Record(
        lead.task,
        config.max_turns,
        budget,
        ranking=[id for id, _ in fuse_reports(records)],
        regions=list(dict.fromkeys(region for own in records for region in own.regions)),
        answer=next((own.answer for own in records if own.answer is not None), None),
        shown=list(dict.fromkeys(id for agent in agents for id in agent.shown)),
        read=list(dict.fromkeys(id for member in members for id in member.episode.ledger.read)),
        calls=[call for agent in agents for call in agent.calls],
        turns=rounds,
        invented_ids=sum(own.invented_ids for own in records),
        format_errors=sum(own.format_errors for own in records),
        prompt_tokens=lead.record.prompt_tokens,
        sampled_tokens=sum(own.sampled_tokens for own in records),
        observed_tokens=sum(own.observed_tokens for own in records),
        state=lead.record.state,
        format_error_kinds=dict(sum((Counter(own.format_error_kinds) for own in records), Counter())),
        team=TeamRecord(agents, notes, max(member.path_tokens for member in members), config.max_tokens),
    )


def trajectory(whole: Episode, members: list[Member]) -> Trajectory:
    """Messages, segments and spans go agent by agent."""
    joined = whole.trajectory
    assert joined.record.team is not None
    joined.messages = [message for member in members for message in _messages(member)]
    shown = (message["content"] for message in joined.messages if message["role"] in ("user", "tool"))
    joined.real_names = whole.setup.disguise.key(shown)
    for member, agent in zip(members, joined.record.team.agents, strict=True):
        player = member.player
        if isinstance(player, TokenEpisode) and (segments := player.training_segments()):
            agent.segment = len(joined.segments)
            joined.segments += [segment.without_loss() if joined.failed else segment for segment in segments]
            joined.spans += [replace(span, segment=agent.segment) for span in player.spans]
    lead = members[0].player
    if isinstance(lead, TokenEpisode) and not joined.segments:
        joined.segments = lead.trajectory.segments  # the prompt alone, as for a lone episode
    return joined


def _messages(member: Member) -> list[Message]:
    """A child's begin with the reply that gave it its brief."""
    history = member.episode.history
    if member.parent is None:
        return history.unpruned
    exchanges = history.exchanges[member.first_turn - 1 :]
    return [message for exchange in exchanges for message in (exchange.turn, *exchange.reply)][1:]
