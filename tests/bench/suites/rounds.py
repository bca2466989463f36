"""Jobs of many shell commands, with each agent's default settings."""

import re

import mock_server
import replies
from harness import Bench, Case

COMMAND = re.compile(rb"round-\$\(\((\d+)\)\)")


def script(count: int) -> mock_server.Route:
    # The shell does the arithmetic, so `round-N` can come only from a command that really ran.
    steps = [
        replies.tool_call(number, "bash", command=f"echo round-$(({number}))")
        for number in range(1, count + 1)
    ]
    steps.append(replies.text(replies.ANSWER))
    broken = replies.text("The last command's output did not come back.")

    def reply(body: bytes) -> bytes:
        last = COMMAND.match(body, max(body.rfind(b"round-$(("), 0))
        if not last:
            return steps[0]
        return steps[int(last[1])] if b"round-" + last[1] in body[last.end() :] else broken

    return reply


def run(bench: Bench) -> None:
    for count in (10, 100):
        with mock_server.serve({replies.CHAT: script(count)}) as url:
            cases = [
                Case(agent.label, bench.user(agent, url).ask("run the commands"), replies.ANSWER)
                for agent in [bench.tau, *bench.peers("pi")]
            ]
            bench.compare(f"{count} shell rounds", cases, runs=5, memory=True)
