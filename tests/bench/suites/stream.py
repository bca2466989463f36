"""Long replies, a word to each delta."""

from random import Random

import mock_server
import replies
import texts
from harness import Bench, Case


def run(bench: Bench) -> None:
    for count in (10_000, 100_000):
        first, *rest = texts.words(Random(count), count).split()
        deltas = [first, *(f" {word}" for word in rest)]
        answer = "".join(deltas)
        with mock_server.serve({replies.CHAT: replies.text(*deltas)}) as url:
            cases = [
                Case(agent.label, bench.user(agent, url).ask("go on"), answer)
                for agent in [bench.tau, *bench.peers("aichat")]
            ]
            as_json = bench.user(bench.tau, url).ask("go on", "--mode", "json")
            cases.insert(1, Case("tau --mode json", as_json, answer))
            bench.compare(f"A reply of {count:,} deltas", cases, runs=7, memory=True)
