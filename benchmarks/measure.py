"""CPU time on all threads. The sides of a ratio take turns, so that a busy machine slows them alike."""

import gc
import time

import gymnasium
import pytest

from searchenv import Task, ToolCall

TURNS = 8
TASK = Task("t", "Which documents answer this question?", gold=["none"])


def cpu_seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def aim(value, *, target, floor):
    """Past the floor is a regression. Short of the target is a miss that `docs/performance.md` lists."""
    sign = 1 if target > floor else -1
    assert sign * value >= sign * floor
    if sign * value < sign * target:
        pytest.xfail(f"{value:.3g} misses the target of {target}")


def interleaved(rounds, **sides):
    """Each side is a function of a round that returns its CPU seconds. The first round only warms up."""
    totals, names = dict.fromkeys(sides, 0.0), list(sides)
    for number, round in enumerate(rounds):
        first = number % len(names)  # whoever goes first pulls the round's postings into the CPU's cache
        for name in names[first:] + names[:first]:
            totals[name] += sides[name](round) * bool(number)
        if not number:  # or whichever side comes next may pay for what a compiler has left behind
            gc.collect()
    return totals


class Player:
    """Plays a round's queries, each a search of ten and `TURNS` to an episode, and times the steps alone."""

    def __init__(self, corpus, tokenizer, **settings):
        # The last turn takes only a report, so it has to come after those that are timed.
        self.env = gymnasium.make(
            "searchenv/Search-v0", corpus=str(corpus), tokenizer=tokenizer, max_turns=TURNS + 2, **settings
        )
        self.chat = self.env.unwrapped.environment.chat
        self.by_turn, self.new_ids = [[] for _ in range(TURNS)], []

    def __call__(self, queries):
        self.new_ids, seconds = [], 0.0
        for number, query in enumerate(queries):
            if number % TURNS == 0:
                self.env.reset(seed=len(self.by_turn[0]), options={"task": TASK})
            episode = self.env.unwrapped.episode
            arguments = {"query": episode.episode.setup.disguise.show(query), "limit": 10}
            action = self.chat.write([ToolCall("search", arguments)])
            spent = cpu_seconds(self.env.step, action)
            self.by_turn[number % TURNS].append(spent)
            self.new_ids.append(episode.segments[-1][episode.spans[-1].end :])
            assert not episode.done and not episode.episode.record.format_errors
            seconds += spent
        return seconds
