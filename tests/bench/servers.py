"""Starts the real servers that tests/servers/setup.sh installed, each on its default port."""

import contextlib
import subprocess
import time
from collections.abc import Iterator, Sequence
from http.client import HTTPConnection
from pathlib import Path

from install import SERVERS
from measure import Command, RunError, execute

LLAMA_PORT = 8080
OLLAMA_PORT = 11434
START_SECONDS = 60


def _get(port: int, path: str) -> str | None:
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.read().decode() if reply.status == 200 else None
        except OSError:
            return None


def _command(home: Path, *argv: str | Path) -> Command:
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "OLLAMA_NO_CLOUD": "1"}
    return Command(list(map(str, argv)), home, env)


@contextlib.contextmanager
def _running(command: Command, port: int, ready_path: str) -> Iterator[None]:
    log = command.cwd / "server.log"
    with (
        log.open("wb") as sink,
        subprocess.Popen(command.argv, env=command.env, stdout=sink, stderr=sink) as server,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while _get(port, ready_path) is None:
                if server.poll() is not None or time.monotonic() > deadline:
                    tail = log.read_text(errors="replace")[-600:]
                    raise RunError(f"{command.argv[0]} did not start:\n{tail}")
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def llama(home: Path, *options: str) -> contextlib.AbstractContextManager[None]:
    """SmolLM2 on one thread, loaded, with an empty prompt cache."""
    program, model = SERVERS / "env-llama/bin/llama-server", SERVERS / "gguf/smollm2-tools.gguf"
    fixed = ["--offline", "--metrics", "-t", "1", "--port", str(LLAMA_PORT)]
    return _running(_command(home, program, "-m", model, *fixed, *options), LLAMA_PORT, "/health")


def llama_work() -> list[float]:
    """Tokens prefilled (cached ones don't count), seconds that took, and tokens generated."""
    metrics = _get(LLAMA_PORT, "/metrics")
    if metrics is None:
        raise RunError("llama-server stopped answering")
    values = dict(line.split() for line in metrics.splitlines() if line.startswith("llamacpp:"))
    names = ["prompt_tokens_total", "prompt_seconds_total", "tokens_predicted_total"]
    return [float(values[f"llamacpp:{name}"]) for name in names]


@contextlib.contextmanager
def ollama(home: Path, names: Sequence[str]) -> Iterator[None]:
    program, modelfile = SERVERS / "env-ollama/bin/ollama", home / "Modelfile"
    base = (SERVERS / "smollm2-tools.Modelfile").read_text()
    with _running(_command(home, program, "serve"), OLLAMA_PORT, "/api/version"):
        for seed, name in enumerate(names, 1):
            # A seed of its own gives each model a digest of its own.
            modelfile.write_text(f"{base}PARAMETER seed {seed}\n")
            execute(_command(home, program, "create", name, "-f", modelfile)).expect("")
        yield
