"""What a scheme gives a trainer. `Rollout.rows` is the only place that cuts a training row."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from searchenv.core.errors import UsageError
from searchenv.core.record import ACTOR, Segment, Trajectory
from searchenv.envs.tokens import TokenEpisode


@dataclass(frozen=True, slots=True)
class TrainingRow:
    """One sequence, cut before its first sampled id. `mask`, `logprobs` and `extras` go with `response`.

    Attributes:
        advantage: None where the trainer is to work it out, from the rewards of the group.
        is_last: Whether it ends its sample. A sample's rows are adjacent, and count once in a baseline.
    """

    prompt: list[int]
    response: list[int]
    mask: list[int]
    logprobs: list[float] | None
    extras: dict[str, list[float]] = field(default_factory=dict)
    reward: float = 0.0
    advantage: float | None = None
    role: str = ACTOR
    is_last: bool = True

    @classmethod
    def filler(cls, id: int) -> "TrainingRow":
        """A row with no loss, for a trainer that cannot do without one where an episode failed."""
        return cls([id], [id], [0], [0.0])


@dataclass(frozen=True, slots=True)
class TrainingSample:
    """Turns of one role that share an advantage. A failed episode gives none.

    Attributes:
        group: Names the samples that it was compared with. Their advantages add up to zero.
        segments: With loss on this sample's turns only; earlier ones are context.
        turn_advantages: By the turn's number in its episode.
    """

    role: str
    group: str
    segments: list[Segment]
    reward: float
    advantage: float | None
    turn_advantages: dict[int, float]


@dataclass(frozen=True, slots=True)
class Rollout:
    """What came of one visit to a task: every trajectory that was played, and the samples to train on."""

    trajectories: list[Trajectory]
    samples: list[TrainingSample]

    @classmethod
    def of(cls, trajectory: Trajectory, advantage: float | None = None) -> "Rollout":
        """An ordinary episode's. It has no samples, and so no rows, if the episode failed."""
        if trajectory.reward is None:
            return cls([trajectory], [])
        group = f"{trajectory.role}:{trajectory.task.id}:{trajectory.draw.visit}"
        turns = {} if advantage is None else dict.fromkeys(range(len(trajectory.spans)), advantage)
        role, segments = trajectory.role, trajectory.segments
        return cls([trajectory], [TrainingSample(role, group, segments, trajectory.reward, advantage, turns)])

    def rows(self) -> list[TrainingRow]:
        return [_row(segment, sample) for sample in self.samples for segment in sample.segments]


def _row(segment: Segment, sample: TrainingSample) -> TrainingRow:
    for name, values in segment.extras.items():
        if len(values) != len(segment.ids):
            raise UsageError(f"extra {name!r} has {len(values)} values for {len(segment.ids)} ids")
    start = segment.prompt_length
    return TrainingRow(
        prompt=segment.ids[:start],
        response=segment.ids[start:],
        mask=segment.mask[start:],
        logprobs=segment.logprobs and segment.logprobs[start:],
        extras={name: values[start:] for name, values in segment.extras.items()},
        reward=sample.reward,
        advantage=sample.advantage,
        role=sample.role,
        is_last=segment is sample.segments[-1],
    )


def advantages(group: Sequence[Trajectory]) -> list[float]:
    """Each reward less the mean of the siblings that did not fail. Failures and lone survivors get 0."""
    return centred([trajectory.reward for trajectory in group])


def centred(rewards: Sequence[float | None]) -> list[float]:
    earned = [reward for reward in rewards if reward is not None]
    if len(set(earned)) < 2:  # exactly 0, which rounding in the mean would not give
        return [0.0] * len(rewards)
    mean = sum(earned) / len(earned)
    return [0.0 if reward is None else reward - mean for reward in rewards]


def group_samples(
    role: str,
    group: str,
    episodes: Sequence[TokenEpisode],
    rewards: Sequence[float | None],
    first_turn: int = 0,
) -> list[TrainingSample]:
    """A reward of None is a failure, which is left out of the samples and of the baseline."""
    samples = []
    for episode, reward, advantage in zip(episodes, rewards, centred(rewards), strict=True):
        if reward is not None:
            segments = episode.training_segments(first_turn)
            turns = dict.fromkeys(range(first_turn, len(episode.spans)), advantage)
            samples.append(TrainingSample(role, f"{role}:{group}", segments, reward, advantage, turns))
    return samples
