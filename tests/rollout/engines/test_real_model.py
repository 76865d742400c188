"""SmolLM2-135M-Instruct, in transformers and on llama.cpp. `.ci/models` installs what this needs."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import pytest

import searchenv
from searchenv.chat.codec import Codec, load_tokenizer
from searchenv.cli import main
from searchenv.rollout.engines.base import Request
from searchenv.trainers.engine_checks import exact_ids
from tests.adapters.trainer import need
from tests.rollout.engines.gguf_file import convert
from tests.support import run

pytestmark = pytest.mark.slow
torch = need("torch")

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SETTINGS = "{max_turns: 3, max_turn_tokens: 24, max_tokens: 2048, tools: [search, report_helpful_ids]}"


@pytest.fixture(scope="module")
def folder():
    from huggingface_hub import hf_hub_download

    names = "config generation_config tokenizer tokenizer_config".split()  # noqa: SIM905
    try:
        for name in [*(f"{name}.json" for name in names), "model.safetensors"]:
            path = hf_hub_download(MODEL, name)
    except OSError as error:
        pytest.skip(f"needs {MODEL} from the hub: {error}")
    return os.path.dirname(path)


@pytest.fixture(scope="module")
def local(folder):
    torch.set_num_threads(1)
    return searchenv.engine("transformers", folder, temperature=0)


@pytest.fixture(scope="module")
def llama(folder, tmp_path_factory):
    need("gguf")
    if not shutil.which("llama-server") and not os.getenv("SEARCHENV_TRAINER"):
        pytest.skip("needs llama.cpp's llama-server")
    convert(folder, file := tmp_path_factory.mktemp("gguf") / "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --ctx-size 2048 --parallel 1 --threads 1 --offline --log-disable"
    with subprocess.Popen(["llama-server", "--model", file, *flags.split()]) as server:
        try:
            while server.poll() is None:
                with suppress(searchenv.EngineError):
                    searchenv.engine(f"http://127.0.0.1:{port}")
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
    file.unlink()


@pytest.fixture
def command(demo_corpus, folder, tmp_path, capsys):
    def command(name, *flags):
        (tmp_path / "env.yaml").write_text(SETTINGS)
        given = [demo_corpus, "--config", tmp_path / "env.yaml", "--model", folder, "--json", *flags]
        assert main([name, *map(str, given)]) == 0
        return json.loads(capsys.readouterr().out)

    return command


def played(command, tmp_path, *flags):
    figures = command("eval", "--limit", 1, "--out", tmp_path / "run", *flags)
    assert (figures["episodes"], figures["failed"], figures["token_exact"]) == (1, 0, True)
    (trajectory,) = searchenv.Run(tmp_path / "run")
    assert len(trajectory.spans) == trajectory.record.turns > 1
    return trajectory.segments[0]


def largest_gap(module, segment):
    """Between the recorded log-probabilities and those of one forward pass over the whole trajectory."""
    ids, places = torch.tensor(segment.ids), torch.tensor(segment.mask).nonzero()[:, 0]
    with torch.inference_mode():
        logits = module(ids[None], logits_to_keep=places - 1).logits[0]
    fresh = logits.log_softmax(-1)[range(len(places)), ids[places]]
    gap = float((fresh - torch.tensor(segment.logprobs)[places]).abs().max())
    print(f"largest gap over {len(places)} sampled ids: {gap:.1e}")
    return gap


def test_transformers_plays_an_episode_whose_logprobs_equal_a_fresh_forward_pass(command, local, tmp_path):
    segment = played(command, tmp_path, "--engine", "transformers", "--temperature", 0.7)
    assert largest_gap(local.module, segment) < 1e-4


def test_transformers_samples_by_seed_and_honours_each_truncation(local):
    def sample(seed, **sampling):
        engine = searchenv.engine("transformers", local.module, **sampling)
        return run(engine.generate(Request([504, 3108], 4, [2], seed))).ids

    greedy = sample(0, temperature=0)
    assert greedy != sample(1) == sample(1) != sample(2)
    assert sample(1, top_k=1) == sample(1, top_p=1e-6) == sample(1, min_p=1) == greedy


def test_llama_cpp_plays_an_episode_that_transformers_agrees_with(command, llama, local, tmp_path):
    segment = played(command, tmp_path, "--engine", llama, "--temperature", 0)
    assert largest_gap(local.module, segment) < 0.05  # its weights and cache have 16 bits


def test_llama_cpp_passes_the_doctor_and_also_plays_as_a_chat_api(command, llama, monkeypatch):
    monkeypatch.setattr("searchenv.trainers.engine_checks.TURN_TOKENS", 8)
    checks = {check["name"]: check for check in command("doctor", "--engine", llama)["checks"]}
    assert checks["ids"]["status"] == "ok" and "llama.cpp" in checks["engine"]["detail"]
    figures = command("eval", "--limit", 1, "--engine", llama, "--engine-kind", "chat")
    assert (figures["failed"], figures["token_exact"]) == (0, False) and figures["sampled_tokens"] > 0


def test_llama_cpp_names_an_overflow_and_another_models_tokenizer(llama, demo_corpus, tiny_tokenizer):
    with pytest.raises(searchenv.ConfigError, match="lower max_tokens"):
        run(searchenv.engine(llama).generate(Request([504] * 2100, 4, [2], 0)))
    env = searchenv.Environment(
        corpus=demo_corpus, tokenizer=tiny_tokenizer, system_prompt="", tools=["report_helpful_ids"]
    )
    assert "is not that of" in run(exact_ids(searchenv.engine(llama), env)).detail


@pytest.mark.parametrize("tokenizer", ["tiny_tokenizer", "qwen3"])  # a smaller vocabulary, and a larger
def test_eval_refuses_another_models_tokenizer_on_llama_cpp(llama, demo_corpus, tokenizer, request, capsys):
    flags = ["--engine", llama, "--tokenizer", request.getfixturevalue(tokenizer)]
    assert main(["eval", demo_corpus, *flags]) == 2 and "is not that of" in capsys.readouterr().err


def test_llama_cpp_keeps_every_id_of_a_split_character_and_never_misaligns_logprobs(llama, folder):
    codec = Codec(load_tokenizer(folder))
    character = codec.encode("鬱")
    request = Request(character * 12, 2 * len(character) + 1, [2], 0)
    sample = run(searchenv.engine(llama, temperature=0).generate(request))
    assert len(character) > 1 and sample.ids == [*character, *character, character[0]]
    assert sample.logprobs is None
