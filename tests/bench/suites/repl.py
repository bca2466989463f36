"""On a terminal: the wait for the prompt, and the rendering of long Markdown replies."""

from contextlib import ExitStack
from functools import partial
from random import Random

import mock_server
import replies
import terminal
import texts
from harness import Bench, Case

PROMPT = "> "
DELTA_CHARACTERS = 16


def start(bench: Bench) -> None:
    to_prompt = partial(terminal.execute, until=PROMPT)
    with mock_server.serve(replies.greeting()) as url:
        cases = [
            Case(agent.label, bench.user(agent, url).command(), PROMPT, execute=to_prompt)
            for agent in [bench.tau, *bench.peers("aichat")]
        ]
        bench.compare("From exec to the prompt", cases, runs=30)


def render(bench: Bench) -> None:
    cases = []
    with ExitStack() as stack:
        for count in (10_000, 100_000):
            text = "\n".join([*texts.markdown(Random(count), count - 1), replies.ANSWER])
            # Deltas end anywhere, even inside markup, as a model's do.
            starts = range(0, len(text), DELTA_CHARACTERS)
            reply = replies.text(*(text[at : at + DELTA_CHARACTERS] for at in starts))
            url = stack.enter_context(mock_server.serve({replies.CHAT: reply}))
            command, label = bench.user(bench.tau, url).ask("go on"), f"{count:,} lines"
            cases.append(Case(label, command, replies.ANSWER, execute=terminal.execute))
        bench.compare("`tau -p` rendering Markdown", cases, runs=3)


def run(bench: Bench) -> None:
    start(bench)
    render(bench)
