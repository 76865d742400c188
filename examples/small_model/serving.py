"""vLLM on loopback, for as long as one evaluation takes."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# What a CPU build of vLLM needs, here and inside the trainer. Nothing leaves the machine.
ENVIRONMENT = {
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
OPTIONS = (
    "--dtype float32 --enforce-eager --distributed-executor-backend uni "
    "--max-model-len 1024 --max-num-seqs 64 "
    "--no-enable-chunked-prefill"  # on a CPU, a seeded request whose prompt is cut in two ends the server
)


@contextmanager
def served(model: str, log: Path) -> Iterator[str]:
    """Yields the server's URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    command = ["vllm", "serve", model, "--host", host, "--port", str(port), *OPTIONS.split()]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while "Application startup complete" not in log.read_text():
                if server.poll() is not None:
                    raise SystemExit(f"error: vLLM did not start; see {log}")
                time.sleep(1)
            yield f"http://{host}:{port}"
        finally:
            server.terminate()
