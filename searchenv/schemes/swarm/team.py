"""A team plays in rounds. All who are due take a turn, their requests are settled, and they are answered.

Settling and answering go in the order of agents' numbers, so no delay of an engine or a back end changes an
id or a reward. There are at most `max_turns` rounds, and someone is due in each, so waiting cannot deadlock.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from searchenv.chat.format import ChatFormat
from searchenv.core.errors import ConfigError, Failure, UsageError
from searchenv.core.record import Note, Outcome, Record, Trajectory
from searchenv.envs.tokens import TokenEpisode
from searchenv.episode.calls import Acted, Result
from searchenv.episode.concurrency import overlapped
from searchenv.episode.episode import Episode
from searchenv.episode.meter import Estimate
from searchenv.episode.setup import Setup
from searchenv.schemes.swarm import channel, joining
from searchenv.schemes.swarm.member import Member
from searchenv.schemes.swarm.tools import Fork, Send, Wait
from searchenv.tools.results import Reply


class Team:
    """One play of a task by a team. The environment's `episode` and `token_episode` make one.

    `searchenv.play` and `run_groups` take it as they take an episode, and call the policy with each agent.
    """

    def __init__(self, setup: Setup, chat: ChatFormat | None, in_tokens: bool) -> None:
        config = self.config = setup.config
        self.task, self.rounds = setup.task, 0
        self.chat = chat if in_tokens else None
        self._budget = config.team.max_tokens or config.team.max_agents * config.max_tokens
        self._setup = replace(setup, escape=channel.team_escape(setup.escape))
        self._format: Any = chat or Estimate()
        if config.team.channel == "ids":
            if not self.chat:
                raise ConfigError("team.channel 'ids' needs a tokenizer, and a policy that samples ids")
            self._format = channel.Splicing(self.chat)
        first = (TokenEpisode if in_tokens else Episode)(replace(self._setup, score=_unscored), self._format)
        lead = Member(1, first, self._budget)
        lead.limit(0)
        if first.max_new_tokens < 1:
            raise ConfigError(f"team.max_tokens={self._budget} is too small for task {setup.task.id!r}")
        self._members, self._notes = [lead], list[Note]()
        self._ledger = lead.episode.ledger  # the latest, whose ids are everyone's
        self._whole = lead.episode.fork(self._setup)  # it takes the joint record, and is scored

    @property
    def agents(self) -> list[Any]:
        """Every agent's episode so far, in the order of their numbers, for reading only."""
        return [member.player for member in self._members]

    @property
    def due(self) -> list[Any]:
        """The agents that have a turn in this round: those that have not ended, and do not wait."""
        return [member.player for member in self._due()]

    @property
    def done(self) -> bool:
        return self._whole.done

    @property
    def failure(self) -> Failure | None:
        return self._whole.failure

    @property
    def trajectory(self) -> Trajectory:
        """One for the whole team, with a segment for each agent."""
        return joining.trajectory(self._whole, self._members)

    def fail(self, error: Exception) -> None:
        """End every agent with no reward, because of something that is not the policy's doing."""
        for member in self._members:
            if not member.player.done:
                member.player.fail(error)
        self._join()
        self._whole.fail(error)

    async def step(self, actions: Sequence[Any]) -> None:
        """Play one round, with an action for each agent that is `due`."""
        due = self._due()
        if self.done or len(actions) != len(due):
            raise UsageError(f"got {len(actions)} action(s), and {len(due)} agent(s) are due")
        self.rounds += 1
        turns = [partial(self._act, member, action) for member, action in zip(due, actions, strict=True)]
        await overlapped(turns, will_wait=not getattr(self._setup.backend, "answers_at_once", False))
        for member in due:
            if member.acted:
                self._settle(member, member.acted)
            else:
                member.bequeath()
        await self._answer_all()
        failure = next((member.player.failure for member in self._members if member.player.failure), None)
        if failure:
            self.fail(failure)
        elif not self._due():
            outcomes = [outcome for member in self._members if (outcome := member.episode.record.outcome)]
            self._join()
            await self._whole.end(Outcome.REPORTED if Outcome.REPORTED in outcomes else outcomes[0])

    def _due(self) -> list[Member]:
        return [member for member in self._members if not member.player.done and not member.acted]

    async def _act(self, member: Member, action: Any) -> None:
        before = member.episode.record.sampled_tokens
        acted = await member.player.act(action)
        member.path_tokens += member.episode.record.sampled_tokens - before
        member.acted = acted if isinstance(acted, Acted) else None

    def _settle(self, member: Member, acted: Acted) -> None:
        """Carry out a turn's requests, in the order of its calls, and write the reply to each."""
        limits = self.config.team
        forks = sum(isinstance(result.effect, Fork) for result in acted.results)
        places = limits.max_agents - len(self._members) if len(member.ancestors) < limits.max_depth else 0
        shares = member.shares(min(forks, places)) if forks else []
        for result in acted.results:
            match result.effect:
                case Fork(brief) if shares:
                    result.reply.append(self._fork(member, acted, result, brief, shares.pop()))
                case Fork():
                    result.reply.append("Not forked: there is no room for another agent. Do it yourself.")
                case Send(text, to):
                    result.reply.append(self._send(member, text, to))
                case Wait():
                    member.is_waiting = True
                    result.reply.append("Done waiting.")

    def _fork(self, parent: Member, acted: Acted, call: Result, brief: str, share: int) -> str:
        child = parent.fork(len(self._members) + 1, share)
        self._members.append(child)
        note = Note("brief", self.rounds, parent.number, [child.number], self._shown(brief))
        self._notes.append(note)
        own: Reply = [f"You are now agent {child.number}. Do only this part.", channel.block_of(note)]
        replies = [own]
        # A chat API insists on a message for each call, and some formats name the call that each answers.
        if acted.turn.calls[0].id is not None or (self.chat and self.chat.framing.names_calls):
            replies = [own if result is call else [""] for result in acted.results]
        child.acted = Acted(acted.turn, [], replies)
        return f"Forked agent {child.number}."

    def _send(self, sender: Member, text: str | None, to: int | None) -> str:
        others = [member for member in self._members if member is not sender and not member.player.done]
        recipients = [member for member in others if to in (None, member.number)]
        if not recipients:
            return f"Not sent. Other agents at work: {', '.join(str(m.number) for m in others) or 'none'}."
        shown = self._ids_of(sender) if text is None else self._shown(text)
        note = Note("message", self.rounds, sender.number, [member.number for member in recipients], shown)
        self._notes.append(note)
        for member in recipients:
            member.inbox.append((note, sender.path_tokens))
        return "Sent."

    def _shown(self, text: str) -> str:
        return self._setup.escape(self._setup.disguise.show(text))

    def _ids_of(self, sender: Member) -> str:
        """Keep what it sampled before its calls as its message, and return how that reads."""
        if not (self.chat and isinstance(self._format, channel.Splicing)):
            raise ConfigError("a message with no text needs team.channel 'ids'")
        turn = sender.player.segments[0][sender.player.spans[-1].start :].tolist()
        said = channel.without_headers(channel.said_before_calls(turn, self.chat), self.chat)
        ids = channel.harmless(said[-self.config.team.message_tokens :], self.chat, self._setup.escape)
        self._format.sent[sender.number, self.rounds] = ids
        return self.chat.codec.decode(ids)

    async def _answer_all(self) -> None:
        for member in self._members:
            if member.acted and not self._sleeps(member):
                await self._answer(member, member.acted)
        if not self._due():  # whoever is left waits for another who does
            for member in self._members:
                if member.acted:
                    await self._answer(member, member.acted)
        for member in self._members:
            self._share_ids(member)

    def _sleeps(self, member: Member) -> bool:
        if not member.is_waiting or member.inbox or self.rounds + 1 >= self.config.max_turns:
            return False
        awaited = self._children(member) or [other for other in self._members if other is not member]
        return not all(other.player.done for other in awaited)

    def _children(self, parent: Member) -> list[Member]:
        return [member for member in self._members if member.parent is parent]

    async def _answer(self, member: Member, acted: Acted) -> None:
        causes = [path_tokens for _, path_tokens in member.inbox]
        if member.inbox:
            acted.replies.append([channel.block_of(note) for note, _ in member.inbox])
        elif member.is_waiting:
            causes = [other.path_tokens for other in self._children(member) or self._members]
        member.path_tokens = max([member.path_tokens, *causes])
        member.acted, member.is_waiting, member.inbox = None, False, []
        member.limit(self.rounds)
        self._share_ids(member)
        await member.player.answer(acted)
        self._ledger = member.episode.ledger

    def _share_ids(self, member: Member) -> None:
        own = member.episode.ledger
        own.aliases, own.real_ids = self._ledger.aliases, self._ledger.real_ids

    def _join(self) -> None:
        self._whole.state.ledger = self._ledger
        self._whole.state.record = joining.record(self._members, self._notes, self.rounds, self._budget)


async def _unscored(record: Record) -> tuple[float, dict[str, float]]:
    return 0.0, {}
