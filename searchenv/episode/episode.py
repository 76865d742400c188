"""The state machine. It takes a turn's calls and returns tool messages, until the episode has an outcome.

The context never exceeds `max_tokens`. Before every turn but the last, it has room for that turn, for a
notice, and for a last turn that accepts only a report. Nothing that the policy sends can raise.
"""

import json
from collections.abc import Awaitable, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from operator import attrgetter
from typing import Any, TypeVar

from searchenv.core.errors import ConfigError, Failure, Mistake, UsageError, describe
from searchenv.core.record import Message, Outcome, Record, Trajectory
from searchenv.core.sync import join_loop
from searchenv.episode import notices
from searchenv.episode.calls import Acted, Result, run_calls
from searchenv.episode.fitting import Draft, fit, join
from searchenv.episode.history import History
from searchenv.episode.memorisation import memorised_queries
from searchenv.episode.meter import Meter
from searchenv.episode.setup import Setup
from searchenv.episode.state import State
from searchenv.episode.turn import Step, ToolCall, Turn
from searchenv.tools.context import Context
from searchenv.tools.ledger import Ledger
from searchenv.tools.render import Renderer
from searchenv.tools.resources import Resources
from searchenv.tools.results import Finish, Forget, Reply

T = TypeVar("T")

SHORTEST_TURN = 64  # tokens; with less room than this a search turn is not worth offering


class Episode:
    """One play of a task, in messages. `Environment.episode` makes one.

    Attributes:
        tools: The schemas to offer the model.
        state: All that its turns have changed.
        failure: Why the episode failed, if it did.
    """

    def __init__(self, setup: Setup, meter: Meter) -> None:
        config = self.config = setup.config
        self.setup, self.task, self._meter = setup, setup.task, meter
        self.tools = [tool.schema for tool in setup.tools]
        self._tools = {tool.shown_name: tool for tool in setup.tools}
        self._finals = [tool.shown_name for tool in setup.tools if tool.final]
        self._forgetting = [tool.shown_name for tool in setup.tools if tool.forgets]
        self._renderer = Renderer(config, setup.escape)
        self._last_notice = notices.last_turn(self._finals)
        # Beyond the reserve: a token to close a turn that was cut off, and the notice that the next is last.
        self.kept_tokens = config.reserved_tokens + 1 + self.count_tokens(self._last_notice.text)
        self.kept_tokens += meter.spare_tokens
        shortest_turn = config.reserved_tokens if self._forgetting else SHORTEST_TURN
        self._turn_room = min(shortest_turn, config.max_turn_tokens)

        record = Record(setup.task, config.max_turns, config.max_tokens, format_error_kinds={})
        if self._forgetting:
            record.forgetting_tools = [tool.name for tool in setup.tools if tool.forgets]
        history = History(setup.system_prompt, setup.escape(setup.question).strip())
        record.prompt_tokens = len(meter.pack_prompt(history.messages, self.tools))
        self.state = State(record, history, Ledger(setup.mint), record.prompt_tokens, config.max_turns == 1)
        self.failure: Failure | None = None
        self.reward: float | None = None
        self.parts: dict[str, float] = {}
        self._resources = Resources()
        if self.max_new_tokens < 1:
            raise ConfigError(
                f"max_tokens={config.max_tokens} is too small for task {self.task.id!r}: its prompt takes "
                f"{record.prompt_tokens} tokens, and {self.kept_tokens} are kept for the report"
            )

    history = property(attrgetter("state.history"))
    used_tokens = property(attrgetter("state.used_tokens"))
    is_last_turn = property(attrgetter("state.is_last_turn"))
    must_prune = property(attrgetter("state.must_prune"))

    @property
    def record(self) -> Record:
        """The history so far, with real ids and labels. Never show it to the policy."""
        return self.state.record

    @property
    def ledger(self) -> Ledger:
        """What the policy has been shown, and under which ids."""
        return self.state.ledger

    @property
    def question(self) -> str:
        """As the policy sees it."""
        return self.state.history.question

    @property
    def messages(self) -> list[Message]:
        """The conversation to sample the next turn from. It only grows, unless the model prunes."""
        return self.state.history.messages

    @property
    def done(self) -> bool:
        return self.state.record.outcome is not None

    @property
    def max_new_tokens(self) -> int:
        """The most that the next turn may sample: at least 1 until the episode is done."""
        room = (
            self.config.max_tokens
            - self.state.used_tokens
            - (0 if self.state.is_last_turn else self.kept_tokens)
        )
        return 0 if self.done else min(room, self.config.max_turn_tokens)

    @property
    def trajectory(self) -> Trajectory:
        if not self.done:
            raise UsageError("the episode has not ended, so it has no trajectory yet")
        setup, messages = self.setup, self.state.history.unpruned
        metrics = (
            {} if self.record.outcome in (Outcome.FAILED, Outcome.PAUSED) else setup.measure(self.record)
        )
        if setup.source and self.reward is not None:
            metrics |= {f"{setup.source}/{k}": v for k, v in {"reward": self.reward, **metrics}.items()}
        return Trajectory(
            record=self.record,
            draw=setup.draw,
            reward=self.reward,
            parts=self.parts,
            metrics=metrics,
            messages=messages,
            aliases=self.ledger.aliases,
            failure=describe(self.failure) if self.failure else None,
            real_names=setup.disguise.key(m["content"] for m in messages if m["role"] in ("user", "tool")),
            memorised_queries=None if self.failure else memorised_queries(setup, self.state),
        )

    def reveal(self, argument: str) -> str:
        """An argument as a tool gets it, with real names. An id is left as it is."""
        alias, _, span = argument.partition("#")
        if alias in self.ledger.real_ids and not span.strip("0123456789:"):
            return argument
        return self.setup.disguise.reveal(argument, self.state.has_shown)

    def count_tokens(self, text: str) -> int:
        """What this text would add to the context, as a tool message."""
        return len(self._meter.pack_reply([text]))

    def call(self, tool: str, /, **arguments: Any) -> ToolCall:
        """A call by a tool's registered names, spelled as this episode shows them. For scripted policies."""
        found = next((known for known in self.setup.tools if known.name == tool), None)
        if found is None:
            raise ConfigError(f"the policy calls {tool!r}, and this environment has no such tool")
        return ToolCall(found.shown_name, {found.shown_as.get(k, k): v for k, v in arguments.items()})

    async def step(self, turn: Turn | Sequence[ToolCall]) -> Step:
        """Play one turn."""
        acted = await self.act(turn)
        return acted if isinstance(acted, Step) else await self.answer(acted)

    async def act(self, turn: Turn | Sequence[ToolCall]) -> Acted | Step:
        """The first half of a step, which runs the calls. Returns the step itself if the episode ends."""
        if self.done:
            raise UsageError("the episode has ended; start another")
        turn = self._completed(turn if isinstance(turn, Turn) else Turn(turn))
        if self.state.used_tokens + (turn.tokens or 0) > self.config.max_tokens:
            await self.end(Outcome.TOKEN_LIMIT)  # the caller ignored max_new_tokens
            return Step(accepted=False)
        return await self._guarded(self._act(turn))

    async def answer(self, acted: Acted) -> Step:
        """The second half, which shows the results. A team settles its agents' requests between the two."""
        return await self._guarded(self._answer(acted))

    async def end(self, outcome: Outcome) -> Step:
        """End the episode where it stands, and score it."""
        return await self._guarded(self._end(outcome))

    def fork(self, setup: Setup) -> "Episode":
        """Another episode with this one's conversation, and none of its costs, mistakes or resources."""
        child, state = copy(self), self.state
        child._resources = Resources()
        record = Record(self.task, setup.config.max_turns, setup.config.max_tokens, format_error_kinds={})
        record.turns, record.prompt_tokens = state.record.turns, state.used_tokens
        record.calls, record.state = list(state.record.calls), deepcopy(state.record.state)
        exchanges = state.history.exchanges  # only the last can still change
        history = replace(state.history, exchanges=exchanges[:-1] + [copy(last) for last in exchanges[-1:]])
        child.setup, child.state = (
            setup,
            replace(state, record=record, history=history, ledger=state.ledger.copy()),
        )
        return child

    def fail(self, error: Exception) -> None:
        """End the episode with no reward, because of something that is not the policy's doing."""
        if not isinstance(error, Failure):
            cause, error = error, Failure(describe(error), retryable=False)
            error.__cause__ = cause
        self.failure, self.record.outcome, self.reward, self.parts = error, Outcome.FAILED, None, {}
        self._resources.close()

    def pause(self, value: float) -> None:
        """End the episode between two turns, with an estimate for its reward. A snapshot can still go on."""
        self.record.outcome, self.reward = Outcome.PAUSED, value
        self._resources.close()

    async def _guarded(self, work: Awaitable[T]) -> T | Step:
        try:
            return await work
        except UsageError:
            raise
        except Exception as error:  # from a back end, a tool or a reward
            await self._resources.aclose()
            self.fail(error)
            return Step()

    async def _act(self, turn: Turn) -> Acted | Step:
        assert turn.tokens is not None and turn.message is not None
        state, record = self.state, self.state.record
        record.turns += 1
        record.sampled_tokens += turn.tokens
        state.used_tokens += turn.tokens
        state.history.add_turn(turn.message)

        results = [] if turn.cut_off else await self._run(turn.calls)
        if not results and not turn.withheld:
            self._count(Mistake.CUT_OFF if turn.cut_off else Mistake.NO_CALL)
        replies, finish = [], None
        for call, reply, effect, mistake in results:
            record.calls.append(call)
            replies.append(reply)
            if mistake:
                self._count(mistake)
            if isinstance(effect, Finish):
                finish = effect
        if finish:
            record.ranking, record.answer = list(finish.ranking), finish.answer
            record.invented_ids, record.regions = finish.invented, list(finish.regions)
            self._count(Mistake.INVENTED_ID, finish.invented)
            return await self._end(Outcome.REPORTED)
        if state.is_last_turn:
            out_of_turns = record.turns >= self.config.max_turns
            return await self._end(Outcome.TURN_LIMIT if out_of_turns else Outcome.TOKEN_LIMIT)
        remark = notices.WITHHELD if turn.withheld else notices.CUT_OFF if turn.cut_off else notices.NO_CALL
        return Acted(turn, results, replies or [*_unrun(turn), [remark]])

    async def _answer(self, acted: Acted) -> Step:
        (turn, results, replies), state, record = acted, self.state, self.state.record
        if not all(replies):
            raise ConfigError("a tool asked for something that only a team can do; use searchenv/Swarm-v0")
        closing = 1 if turn.cut_off else 0  # a token has to close it
        state.used_tokens += closing
        rewritten = self._forget(results) if self._forgetting else False
        draft = self._draft(replies, turn)
        if draft is None:
            return await self._end(Outcome.TOKEN_LIMIT)
        state.ledger, state.must_prune = draft.ledger, draft.notice.must_prune
        state.used_tokens += len(draft.tokens)
        record.observed_tokens += len(draft.tokens) + closing
        record.shown, record.read = list(state.ledger.aliases), list(state.ledger.read)
        reply = state.history.add_reply(
            draft.contents, turn.calls, draft.blocks if self._forgetting else None
        )
        return Step(reply, rewritten=rewritten, tokens=draft.tokens)

    def _count(self, mistake: Mistake, times: int = 1) -> None:
        self.record.format_errors += times
        if times and (kinds := self.record.format_error_kinds) is not None:
            kinds[mistake.value] = kinds.get(mistake.value, 0) + times

    async def _run(self, calls: Sequence[ToolCall]) -> list[Result]:
        setup, state = self.setup, self.state
        context = Context(
            setup.backend,
            self.config,
            state.record.state,
            setup.seed,
            state.ledger,
            setup.disguise,
            setup.values,
            self._resources,
        )
        only = []
        if state.is_last_turn:
            only = self._finals
        elif state.must_prune:
            only = self._forgetting + self._finals
        return await run_calls(
            calls, self._tools, context, turn=state.record.turns - 1, only=only, reveal=self.reveal
        )

    def _draft(self, replies: list[Reply], turn: Turn) -> Draft | None:
        """The replies in full and another ordinary turn if there is room; else what fits, and a last turn."""
        config, state = self.config, self.state
        free = config.max_tokens - state.used_tokens
        means = state.ledger, self._renderer, self._meter, turn
        if state.record.turns + 1 < config.max_turns:
            # A model that can prune gets cut results instead of a last turn.
            room = free - self.kept_tokens - self._turn_room
            if draft := fit(replies, self._notice, room, *means, may_cut=bool(self._forgetting)):
                return draft
        state.is_last_turn = True

        def last(replies: list[Reply], room: int) -> Draft | None:
            return fit(replies, lambda _: self._last_notice, room, *means, may_cut=True)

        return last(replies, free - config.reserved_tokens) or last([*_unrun(turn), []], free - 1)

    def _notice(self, reply_tokens: int) -> notices.Notice:
        notice = notices.turns_left(self.config.max_turns - self.state.record.turns)
        if not self._forgetting:
            return notice
        budget, used = self.config.max_tokens, self.state.used_tokens + reply_tokens
        soft = self.config.prune_soft * budget
        # Results stop short of the budget, so in a small one the threshold has to come earlier to be met.
        hard = min(self.config.prune_hard * budget, 0.9 * (budget - self.kept_tokens - self._turn_room))
        return notices.with_usage(notice, used, budget, soft, hard, self._forgetting, self._finals)

    def _forget(self, results: list[Result]) -> bool:
        """Returns whether any message changed."""
        ids = {id for result in results if isinstance(result.effect, Forget) for id in result.effect.ids}
        if not ids:
            return False
        state, pack = self.state, self._meter.pack_reply
        changes = list(state.history.prune(ids))
        for before, after in changes:
            state.used_tokens += len(pack(join(after))) - len(pack(join(before)))
        for id in ids:
            state.ledger.seen.pop(id, None)
        return bool(changes)

    async def _end(self, outcome: Outcome) -> Step:
        self.record.outcome = outcome
        await join_loop()  # a reward may ask a model
        await self._resources.aclose()
        self.reward, self.parts = await self.setup.score(self.record)
        return Step()

    def _completed(self, turn: Turn) -> Turn:
        if turn.message is None:
            prefix = f"call_{self.record.turns}"
            calls = [
                replace(call, id=call.id or f"{prefix}_{index}") for index, call in enumerate(turn.calls)
            ]
            turn = replace(turn, calls=calls, message=_assistant_message(calls))
        if turn.tokens is None:
            turn = replace(turn, tokens=len(self._meter.pack_turn(turn.message or {})))
        return turn


def _unrun(turn: Turn) -> list[Reply]:
    """Chat APIs insist on a message for each call that has an id. These are for all but the first."""
    return [[""] for call in turn.calls[1:] if call.id is not None]


def _assistant_message(calls: Sequence[ToolCall]) -> Message:
    entries = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.arguments)}}
        for c in calls
    ]
    return {"role": "assistant", "content": ""} | ({"tool_calls": entries} if entries else {})
