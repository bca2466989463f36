"""Runs one command, and measures its time or its peak memory."""

import contextlib
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

TIMEOUT_SECONDS = 180


class RunError(Exception):
    """A run did not do its job, so its figures mean nothing."""


@dataclass(frozen=True)
class Command:
    argv: list[str]
    cwd: Path
    env: dict[str, str]


@dataclass
class Run:
    seconds: float = 0
    status: int = 0
    stdout: str = ""
    stderr: str = ""

    def error(self, problem: str) -> RunError:
        return RunError(
            f"{problem}\n  stdout ends: {self.stdout[-300:]!r}\n"
            f"  stderr ends: {self.stderr[-600:]!r}"
        )

    def expect(self, text: str, statuses: tuple[int, ...] = (0,)) -> None:
        if self.status not in statuses:
            raise self.error(f"exit status {self.status}")
        if text not in self.stdout:
            raise self.error(f"the answer {text[:60]!r} is missing")


def _kill(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


@contextlib.contextmanager
def timed(command: Command, streams: list[str], *, wait: bool = True) -> Iterator[Run]:
    """Starts `command` on three files. The clock stops after the block and, if `wait`, the exit."""
    run, pid = Run(), 0
    watchdog = threading.Timer(TIMEOUT_SECONDS, lambda: _kill(pid) if pid else None)
    opens = [(os.POSIX_SPAWN_OPEN, fd, path, os.O_RDWR, 0) for fd, path in enumerate(streams)]
    watchdog.start()
    try:
        with contextlib.chdir(command.cwd):
            start = time.perf_counter()
            # Unlike a fork, this costs the same however large Python has grown.
            pid = os.posix_spawn(
                command.argv[0],
                command.argv,
                command.env,
                file_actions=opens,
                setsid=True,
                setsigdef=[signal.SIGPIPE],
            )
        yield run
        if wait:
            # Leaves it unreaped, so that its id still names its group below.
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        run.seconds = time.perf_counter() - start
    finally:
        watchdog.cancel()
        if pid:
            _kill(pid)
            run.status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if run.seconds >= TIMEOUT_SECONDS:
        raise RunError(f"still running after {TIMEOUT_SECONDS} s")


def execute(command: Command) -> Run:
    """Output goes to files, so that no reader's speed is in the figure."""
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        with timed(command, [os.devnull, out.name, err.name]) as run:
            pass
        run.stdout = out.read().decode(errors="replace")
        run.stderr = err.read().decode(errors="replace")
    return run


def peak_memory(command: Command) -> tuple[Run, int]:
    """Peak RSS in bytes, through GNU time: a child of Python would inherit Python's peak."""
    gnu_time = shutil.which("time")
    if not gnu_time:
        raise RunError("GNU time is missing; install the package `time`")
    with tempfile.NamedTemporaryFile() as report:
        argv = [gnu_time, "-f", "%M", "-o", report.name, *command.argv]
        run = execute(replace(command, argv=argv))
        return run, int(report.read().split()[-1]) * 1024
