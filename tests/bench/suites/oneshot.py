"""Time and memory of one question, when the server takes no time."""

import mock_server
import replies
from harness import Bench, Case


def run(bench: Bench) -> None:
    with mock_server.serve(replies.greeting()) as url:
        cases = [
            Case(agent.label, bench.user(agent, url).ask("say hi"), replies.ANSWER)
            for agent in [bench.tau, *bench.installed]
        ]
        bench.compare("One one-shot, instant server", cases, runs=20, memory=True)
