"""A supervised warm-up: each task's best episode of a saved run, in the ids that RL will show this model.

An episode that this model's chat format sampled is copied id for id. Any other, such as a chat API's, is
played again in this model's ids with the same calls, and kept only if it ends with the same report.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

from searchenv.analysis.audit.leaks import wording
from searchenv.chat.calls import END_THINK, THINK
from searchenv.core.data import Task
from searchenv.core.errors import ConfigError, DataError, OutageError
from searchenv.core.log import logger
from searchenv.core.record import ACTOR, Call, Message, Outcome, Trajectory
from searchenv.core.splits import role_of
from searchenv.core.text import well_formed
from searchenv.envs.environment import Environment
from searchenv.envs.tokens import Sample, TokenEpisode
from searchenv.episode.episode import Episode
from searchenv.episode.turn import ToolCall
from searchenv.obfuscation.entities import NOBODY, map_strings
from searchenv.rewards.answers import answer_overlap
from searchenv.rollout.loop import first_agent, play
from searchenv.rollout.result import Rollout
from searchenv.rollout.runs import Place, Run
from searchenv.trainers.job import Job
from searchenv.trainers.trainer import Trainer, trainer_named

VERSION = 1
BATCH_SIZE = 16
NO_LOSS = -100  # the label that transformers ignores


def write(job: Job) -> None:
    if job.asynchronous or job.nodes > 1:
        flag = "--async" if job.asynchronous else "--nodes"
        raise ConfigError(
            f"{flag}: a warm-up samples nothing and runs on one machine; --gpus is its only option"
        )
    job.write_config()
    job.write_rows("validation.jsonl", job.rows(validation=True))  # for `eval`
    figures, gpus = _write_episodes(job), job.gpus or 1
    kept = {name: job.figures[name] for name in ("validation", "validation_from")}
    job.figures = figures | kept | {"weights": job.path("model")}
    settings = {
        "train_file": job.path("train.jsonl"),
        "model_name_or_path": job.model,
        "output_dir": job.path("checkpoints"),
        "searchenv_weights": job.figures["weights"],
        "seed": job.seed,
        "max_length": figures["longest"],  # TRL would cut rows at 1,024 ids, and a report is at the end
        "gradient_accumulation_steps": max(BATCH_SIZE // gpus, 1),
    }
    if job.env.config.trust_remote_code:
        settings["trust_remote_code"] = True
    recipe = job.write_recipe("sft.yaml", "searchenv_trl.sft", settings)
    ranks = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={gpus}"] if gpus > 1 else []
    job.write_launch(["python", *ranks, "-m", "searchenv_trl.sft"], ["--config", recipe])


def _write_episodes(job: Job) -> dict[str, Any]:
    assert job.run is not None
    run, left_out, rewards, lengths = Run(job.run, role=ACTOR), Counter[str](), [], []
    answers: list[float] = []
    trained = {task.id for task in job.splits.train}

    def is_held(task: Task) -> bool:
        is_reserved = task.id not in trained and role_of(task.split) in ("validation", "test")
        return is_reserved or wording(task.question) in job.splits.held

    def rows() -> Iterator[dict[str, Any]]:
        with asyncio.Runner() as runner:
            for place in _best(run, is_held, job.min_reward, left_out):
                trajectory = runner.run(_in_our_ids(job.env, run.load(place)))
                if trajectory is None:
                    left_out["played differently"] += 1
                    continue
                if trajectory.record.answer is not None and trajectory.task.answers:
                    answers.append(answer_overlap(trajectory.record))
                rewards.append(trajectory.reward or 0.0)
                for row in Rollout.of(trajectory).rows():
                    learnt = (id if on else NO_LOSS for id, on in zip(row.response, row.mask, strict=True))
                    labels = [NO_LOSS] * len(row.prompt) + list(learnt)
                    lengths.append(len(labels))
                    yield {
                        "version": VERSION,
                        "task": trajectory.task.id,
                        "question": well_formed(trajectory.task.question),
                        "input_ids": row.prompt + row.response,
                        "labels": labels,
                    }

    job.write_rows("train.jsonl", rows())
    if not rewards:
        reasons = ", ".join(f"{count} {reason}" for reason, count in left_out.items()) or "it is empty"
        raise DataError(f"run {run.folder} has no episode to learn from: {reasons}")
    if answers and (wrong := answers.count(0)) > len(answers) / 2:
        logger.warning(
            "%d of these %d episodes end with a wrong answer, which the model will learn", wrong, len(answers)
        )
    kept = {"episodes": len(rewards), "reward": fmean(rewards)}
    return kept | {"left_out": dict(left_out), "longest": max(lengths)}


def _best(
    run: Run, is_held: Callable[[Task], bool], min_reward: float | None, left_out: Counter[str]
) -> list[Place]:
    rewards: list[float] = []
    best: dict[str, tuple[float, Place]] = {}
    for place in run.places.values():
        trajectory = run.load(place)
        task, reward = trajectory.task.id, trajectory.reward
        rewards += [] if reward is None else [reward]
        if is_held(trajectory.task):
            left_out["on a validation or test task"] += 1
        elif reward is None or trajectory.outcome is not Outcome.REPORTED or trajectory.record.format_errors:
            left_out["with an error or no report"] += 1
        else:
            if task in best:
                left_out["not their task's best"] += 1
            if task not in best or reward > best[task][0]:
                best[task] = reward, place
    if min_reward is None:
        min_reward = fmean(rewards or [0.0]) - 1e-9  # equal rewards are not below their rounded mean
    too_low = f"with a reward under {min_reward:.3g}"
    left_out.update(too_low for reward, _ in best.values() if reward < min_reward)
    return [place for reward, place in best.values() if reward >= min_reward]


async def _in_our_ids(env: Environment, saved: Trajectory) -> Trajectory | None:
    episode = env.start(saved.task, saved.draw, in_tokens=True)
    first = first_agent(episode)
    fits = all(len(segment.ids) <= first.episode.setup.config.max_tokens for segment in saved.segments)
    if fits and saved.segments and saved.segments[0].ids[: saved.record.prompt_tokens] == first.context:
        return saved
    if saved.record.team and first.episode.config.team.channel == "ids":
        return None  # its messages are another vocabulary's ids

    async def repeat(episode: TokenEpisode) -> Sample:
        made, message = _turn_of(saved, episode.episode)
        calls = [_as_typed(call, episode.episode) for call in made]
        context = episode.segments[-1]
        text = episode.chat.as_reasoning(_reasoning(message), context)
        return Sample(episode.chat.write(calls, text, context)[: episode.max_new_tokens])

    again = await play(episode, repeat)
    if again.failed:
        raise OutageError(f"could not play task {saved.task.id!r} again: {again.failure}")
    ours, theirs = again.record, saved.record
    same = (ours.ranking, ours.answer, ours.outcome) == (theirs.ranking, theirs.answer, theirs.outcome)
    typed_a_name = any(NOBODY in str(call.arguments) for call in theirs.calls)  # what it was is not recorded
    return again if same and not ours.format_errors and not typed_a_name else None


def _turn_of(saved: Trajectory, episode: Episode) -> tuple[list[Call], Message]:
    """The saved calls and message of the turn that this episode, or this agent of a team, has come to."""
    turn, calls, messages, first_turn = episode.record.turns, saved.record.calls, saved.messages, 0
    if team := saved.record.team:
        number = int(episode.setup.draw.branch.removeprefix("/") or 1)
        if number > len(team.agents):
            return [], {}
        agent = team.agents[number - 1]
        calls, messages, first_turn = agent.calls, messages[slice(*agent.messages)], agent.first_turn
    turns = dict(enumerate((message for message in messages if message["role"] == "assistant"), first_turn))
    return [call for call in calls if call.turn == turn], turns.get(turn, {})


def _as_typed(call: Call, episode: Episode) -> ToolCall:
    """A record has real names, which the model must learn never to type."""
    tool = next((tool for tool in episode.setup.tools if tool.name == call.name), None)
    listed = [name for name in tool.parameters if tool.is_choice(name)] if tool else []
    shown = {
        name: value if name in listed else map_strings(episode.setup.disguise.show, value)
        for name, value in call.arguments.items()
    }
    return episode.call(call.name, **shown)


def _reasoning(turn: Message) -> str:
    content = str(turn.get("content") or "")
    thought = content.partition(END_THINK)[0].replace(THINK, "", 1) if END_THINK in content else ""
    said = content if turn.get("tool_calls") else ""  # otherwise the content spells the calls too
    return str(turn.get("reasoning_content") or turn.get("reasoning") or thought or said).strip()


TRAINER = Trainer(write, trainer_named("trl").tested, takes_run=True)  # the launch line runs TRL's SFTTrainer
