"""What these tests start stays on loopback, reports to nobody, and is ended by its own process group's id."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress

import searchenv

CONTEXT = 1024
PATIENCE = 1200  # seconds, only so that a hang ends

CONTAINED = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "RAY_ADDRESS": "local",  # a new cluster, never one that is running
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes Ray's address 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # else its workers starve on a busy machine
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
}


def launch(command, log, cwd=None, **variables):
    with open(log, "w") as file:
        return subprocess.Popen(
            list(map(str, command)),
            stdout=file,
            stderr=subprocess.STDOUT,
            cwd=cwd,
            env=os.environ | CONTAINED | variables,
            process_group=0,
        )


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def wait_until(ready, process, log):
    deadline = time.monotonic() + PATIENCE
    while not ready():
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-5000:]
        time.sleep(0.2)


class VLlmServer:
    def __init__(self, program, model, log):
        self._program, self._model, self._log, self._process = program, model, log, None

    def start(self):
        if self._process:
            return
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        flags = (
            f"--host 127.0.0.1 --port {port} --dtype float32 --enforce-eager --max-model-len {CONTEXT} "
            "--max-num-seqs 16 --enable-auto-tool-choice --tool-call-parser hermes"
        )
        self._process = launch([self._program, "serve", self._model, *flags.split()], self._log)
        wait_until(self._answers, self._process, self._log)

    def kill(self):
        if self._process:
            kill(self._process)
        self._process = None

    def _answers(self):
        with suppress(searchenv.EngineError):
            return searchenv.engine(self.url)
