"""Runs a command in a pseudo-terminal that reads at once and answers the usual queries."""

import contextlib
import os
import re
import termios
from dataclasses import replace

from measure import Command, Run, timed

ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[78=>])|\r")
# Unanswered, a line editor would sit out its own timeout.
REPLIES = {
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b[c": b"\x1b[?62c",
    b"\x1b]10;?": b"\x1b]10;rgb:ffff/ffff/ffff\x07",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x07",
}
QUERY = re.compile(b"|".join(map(re.escape, REPLIES)))


def _visible(output: bytearray) -> str:
    return ESCAPE.sub(b"", output).decode(errors="replace")


def _read(master: int) -> bytes:
    try:
        return os.read(master, 1 << 16)
    except OSError:  # Linux reports a closed terminal as EIO.
        return b""


def execute(command: Command, until: str | None = None) -> Run:
    """Times `command` to its exit, or until the screen ends with `until`."""
    master, slave = os.openpty()
    termios.tcsetwinsize(master, (40, 100))
    command = replace(command, env={**command.env, "TERM": "xterm-256color"})
    output, seen = bytearray(), False
    with (
        os.fdopen(master, "wb", buffering=0) as keyboard,
        os.fdopen(slave, "rb", buffering=0) as our_slave,
        timed(command, [os.ttyname(slave)] * 3, wait=until is None) as run,
    ):
        # While it is open here, the child's exit would not end the reading.
        our_slave.close()
        while not seen and (chunk := _read(master)):
            output += chunk
            for query in QUERY.findall(chunk):
                with contextlib.suppress(OSError):
                    keyboard.write(REPLIES[query])
            seen = until is not None and _visible(output).endswith(until)
    run.stdout = _visible(output)
    if seen:
        run.status = 0  # It was killed, having done its job.
    elif until is not None:
        raise run.error(f"exit status {run.status} before {until!r} appeared")
    return run
