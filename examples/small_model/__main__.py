"""Takes SmolLM2-135M-Instruct through index, warm-up, RL and evaluation, with the commands that a user types.

A stage that has finished is not run again, and one that was stopped goes on from its last checkpoint.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .serving import ENVIRONMENT, served
from .table import play_bm25, table

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = {"base": MODEL, "warm-up": "warm-up/model", "rl": "rl/model"}

HELD_OUT = "--config rl/searchenv.yaml --split validation"
ON_CPU = "--use_cpu true --bf16 false --gradient_checkpointing false"
WARM_UP = "--max_steps 32 --gradient_accumulation_steps 2 --learning_rate 3e-4"
# A step is 4 tasks, with 4 episodes of each. Training only the upper layers halves the backward pass.
RL = (
    "--max_steps 40 --num_generations 4 --gradient_accumulation_steps 16 "
    "--learning_rate 1e-3 --lr_scheduler_type linear --warmup_steps 2 "
    r"--use_peft true --lora_dropout 0 --lora_target_modules '.*layers\.(1[2-9]|2\d)\..*_proj' "
    "--vllm_importance_sampling_correction false --eval_strategy no "
    "--save_steps 5 --searchenv_run rl/episodes"
)


def run(command: str) -> None:
    print(f"$ {command}", flush=True)
    if subprocess.run(shlex.split(command)).returncode:
        raise SystemExit("error: that command failed")


def evaluate(name: str) -> None:
    with served(MODELS[name], Path("vllm.log")) as url:
        run(f"searchenv eval corpus {HELD_OUT} --engine {url} --out eval/{name}")


def stages(questions: Path) -> dict[str, Callable[[], None]]:
    commands = {
        "index": f"searchenv index {shlex.quote(str(questions))} --out corpus",
        "teacher": "searchenv eval corpus --config small.yaml --policy follow --out teacher "
        f"--tokenizer {MODEL}",
        # With no floor on the reward, no label has a say in the warm-up.
        "export warm-up": f"searchenv export corpus --trainer sft --model {MODEL} --run teacher "
        "--min-reward 0 --validation 200 --out warm-up",
        "warm-up": f"warm-up/train.sh {ON_CPU} {WARM_UP}",
        "export rl": "searchenv export corpus --trainer trl --model warm-up/model --config small.yaml "
        "--validation 200 --out rl",
        "rl": f"rl/train.sh {ON_CPU} {RL}",
    }
    return {name: partial(run, command) for name, command in commands.items()} | {
        f"eval {name}": partial(evaluate, name) for name in MODELS
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m examples.small_model", description=__doc__)
    parser.add_argument(
        "questions", type=Path, help="500 or more of 2WikiMultihopQA's, with their paragraphs"
    )
    parser.add_argument("--out", type=Path, required=True, help="a folder for the corpus, models and runs")
    arguments = parser.parse_args()
    planned = stages(arguments.questions.resolve())
    arguments.out.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("searchenv.yaml"), arguments.out / "small.yaml")
    os.chdir(arguments.out)
    os.environ.update(ENVIRONMENT | os.environ)

    record = Path("seconds.json")
    spent = json.loads(record.read_text()) if record.exists() else {}
    for name, stage in planned.items():
        if name not in spent:
            before = time.monotonic()  # CPU time would miss the processes that vLLM starts
            stage()
            spent[name] = round(time.monotonic() - before)
            record.write_text(json.dumps(spent, indent=1))
    play_bm25(Path("eval"))
    print(table(Path("eval")))
    print(f"{sum(spent.values()) / 60:.0f} minutes in all")


main()
