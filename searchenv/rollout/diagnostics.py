"""Figures that show why a policy scores as it does. `docs/evaluation.md` defines each.

They are functions of finished trajectories alone, and cheap enough for every training step. A failed episode
is in none of them, and a figure that an episode gives no evidence for is absent, never zero.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import correlation, fmean

from searchenv.chat.format import ChatFormat
from searchenv.core.data import Fact
from searchenv.core.errors import Mistake
from searchenv.core.record import Record, Trajectory
from searchenv.episode.memorisation import queries
from searchenv.rewards.credit import useful_children

UNLIKELY = -15.0  # a log-probability; ids that were re-tokenised tend to lie near -20
TEACHER = "teacher_logprobs"  # among a segment's extras
MISSES = ("never_retrieved", "shown_unread", "read_unreported")
BY_KIND = {mistake: f"format_errors/{mistake}" for mistake in Mistake}


def diagnose(trajectories: Iterable[Trajectory]) -> dict[str, float]:
    """The mean of each diagnostic. Trajectories with the same task and visit are a group."""
    groups, values = defaultdict(list), defaultdict(list)
    for trajectory in trajectories:
        groups[trajectory.task.id, trajectory.draw.visit].append(trajectory)
    for group in groups.values():
        for figures in (of_group(group), *map(of_episode, group)):
            for name, value in figures.items():
                values[name].append(value)
    return {name: fmean(each) for name, each in values.items()}


def of_episode(trajectory: Trajectory) -> dict[str, float]:
    if trajectory.failed:
        return {}
    record, figures = trajectory.record, dict[str, float]()
    if gold := record.task.gold:
        counts = Counter(fates(record))
        figures["reported_per_gold"] = len(record.ranking) / len(gold)
        figures |= {f"gold_{miss}": counts[miss] / len(gold) for miss in MISSES}
    if record.team:
        has_children = len(record.team.agents) > 1
        if has_children and gold:
            figures["idle_children"] = 1 - useful_children(record)
        if record.task.metadata.get("width"):
            figures["serial_collapse"] = float(not has_children)
    figures["repeated_queries"] = float(repeated_queries(record))
    if trajectory.memorised_queries is not None and (asked := queries(record)):
        figures["memorised_queries"] = trajectory.memorised_queries / len(asked)
    if (kinds := record.format_error_kinds) is not None:
        figures |= {name: float(kinds.get(mistake, 0)) for mistake, name in BY_KIND.items()}
    if turns := list(sampled_logprobs(trajectory)):
        unlikely = sum(value < UNLIKELY for turn in turns if min(turn) < UNLIKELY for value in turn)
        figures["unlikely_tokens"] = unlikely / sum(map(len, turns))
    if gaps := list(teacher_gaps(trajectory)):
        member = record.task.metadata.get("source")
        figures["teacher_divergence"] = fmean(gaps)
        if member and record.task.id.startswith(f"{member}/"):
            figures[f"{member}/teacher_divergence"] = figures["teacher_divergence"]
    if trajectory.reencoded_turns is not None and trajectory.spans:
        figures["reencoded_turns"] = trajectory.reencoded_turns / len(trajectory.spans)
    return figures


def of_group(group: Sequence[Trajectory]) -> dict[str, float]:
    """Empty unless two siblings have a reward."""
    rewards = [trajectory.reward for trajectory in group if trajectory.reward is not None]
    lengths = [trajectory.record.sampled_tokens for trajectory in group if trajectory.reward is not None]
    if len(rewards) < 2:
        return {}
    if len(set(rewards)) == 1:
        return {"flat_groups": 1.0, "length_advantage_covariance": 0.0}
    reward, length = fmean(rewards), fmean(lengths)
    covariance = fmean((r - reward) * (n - length) for r, n in zip(rewards, lengths, strict=True))
    return {
        "flat_groups": 0.0,
        "length_advantage_covariance": covariance,
        "length_advantage_correlation": correlation(rewards, lengths) if abs(covariance) > 1e-12 else 0.0,
    }


def fates(record: Record) -> list[str]:
    """How far each fact got: `reported`, or one of `MISSES`."""
    stages = {"reported": record.ranking, "read_unreported": record.read, "shown_unread": record.shown}
    reached = [(name, set(ids)) for name, ids in stages.items()]

    def fate(fact: Fact) -> str:
        return next((name for name, ids in reached if not ids.isdisjoint(fact.documents)), "never_retrieved")

    return list(map(fate, record.task.gold))


def repeated_queries(record: Record) -> int:
    """Searches that equal an earlier one but for the query's spacing or case. A new limit is no repeat."""
    searches = []
    for call in record.calls:
        if call.error is None and ("query" in call.arguments or "pattern" in call.arguments):
            words = str(call.arguments.get("query", "")).casefold().split()
            searches.append((call.name, *words, repr(call.arguments | {"query": None})))
    return len(searches) - len(set(searches))


def sampled_logprobs(trajectory: Trajectory) -> Iterator[list[float]]:
    """Each turn's, where the engine gave them."""
    for span in trajectory.spans:
        if (logprobs := trajectory.segments[span.segment].logprobs) and span.end > span.start:
            yield logprobs[span.start : span.end]


def teacher_gaps(trajectory: Trajectory) -> Iterator[float]:
    """For each sampled id, the student's log-probability less the teacher's. Their mean estimates the KL."""
    for segment in trajectory.segments:
        if segment.logprobs and TEACHER in segment.extras:
            tokens = zip(segment.mask, segment.logprobs, segment.extras[TEACHER], strict=True)
            yield from (student - teacher for sampled, student, teacher in tokens if sampled)


def reencoded_turns(trajectory: Trajectory, chat: ChatFormat) -> int:
    """How many turns would have other ids in a trainer that keeps their text and encodes it again."""
    codec, changed = chat.codec, 0
    texts = (message["content"] for message in trajectory.messages if message["role"] == "assistant")
    for span, text in zip(trajectory.spans, texts, strict=False):
        ids = trajectory.segments[span.segment].ids[span.start : span.end]
        if ids and ids[-1] in chat.stop_token_ids:
            ids.pop()
        if ids != codec.encode(text):  # some tokenizers treat the start of a text specially, so try again
            changed += ids != codec.encode(codec.decode(chat.stop_token_ids[:1]) + text)[1:]
    return changed
