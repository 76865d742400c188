"""Real vLLM with SmolLM2-135M-Instruct, on loopback. `.ci/engines` installs it and runs these tests."""

import os

import pytest

from tests.engines.processes import VLlmServer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def folder():
    if not os.getenv("SEARCHENV_VLLM"):
        pytest.skip("needs real vLLM; run .ci/engines")
    from huggingface_hub import hf_hub_download

    names = "config generation_config tokenizer tokenizer_config".split()  # noqa: SIM905
    for name in [*(f"{name}.json" for name in names), "model.safetensors"]:
        path = hf_hub_download(MODEL, name)
    return os.path.dirname(path)


@pytest.fixture(scope="session")
def _server(folder, tmp_path_factory):
    server = VLlmServer(os.environ["SEARCHENV_VLLM"], folder, tmp_path_factory.mktemp("vllm") / "log")
    yield server
    server.kill()


@pytest.fixture
def vllm(_server):
    """One server for all tests. It starts again after one that killed it."""
    _server.start()
    return _server
