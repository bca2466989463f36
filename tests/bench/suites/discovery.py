"""What it costs to find the server and the model, rather than be told them."""

import shutil

import mock_server
import replies
import servers
from harness import Bench, Case

MODELS = [f"model-{letter}:latest" for letter in "abcdefghij"]


def one_shot(bench: Bench) -> None:
    with (
        mock_server.serve(replies.greeting()) as url,
        mock_server.serve(replies.ollama(MODELS), servers.OLLAMA_PORT),
    ):
        told = Case("From the catalog", bench.user(bench.tau, url).ask("say hi"), replies.ANSWER)
        found = Case("Discovered", bench.user(bench.tau).ask("say hi"), replies.ANSWER)
        times = bench.compare("One one-shot, instant server", [told, found], runs=50)
    if len(times) == 2:
        print(f"\nDiscovery adds {(times[found.label] - times[told.label]) * 1000:.1f} ms.")


def listing(bench: Bench) -> None:
    new, returning = bench.user(bench.tau), bench.user(bench.tau)

    def forget() -> None:
        shutil.rmtree(new.home)
        new.project.mkdir(parents=True)

    last = MODELS[-1].removesuffix(":latest")
    cases = [
        Case("First run", new.command("models"), last, before=forget),
        Case("Repeat", returning.command("models"), last),
    ]
    with servers.ollama(bench.folder(), MODELS):
        bench.compare("`tau models`, real Ollama with ten models", cases, runs=7)


def run(bench: Bench) -> None:
    one_shot(bench)
    listing(bench)
