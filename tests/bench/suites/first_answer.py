"""The wait for an answer from a real llama-server, which is mostly the prefill of the prompt."""

from dataclasses import dataclass, replace
from functools import partial
from random import Random
from statistics import median

import measure
import servers
import texts
from agents import Agent, Pi, write
from harness import Bench, User, duration, ratio, table

GENERATED_TOKENS = 8
# The exit status for an answer that reached the limit.
CUT_OFF = {"tau": 4, "pi": 1}
# A title, a project and a question for each one-shot, in order.
STEPS = [
    ("Cold first answer", "shop", "What is a mutex?"),
    ("Next one-shot, another project", "blog", "Name three sorting algorithms."),
]


@dataclass(frozen=True)
class Answer:
    seconds: float
    prefilled: float
    prefill_seconds: float


def ask(user: User, question: str) -> Answer:
    before = servers.llama_work()
    run = measure.execute(user.ask(question))
    prefilled, prefill_seconds, generated = (
        now - was for now, was in zip(servers.llama_work(), before, strict=True)
    )
    run.expect("", statuses=(0, CUT_OFF[user.agent.name]))
    if not run.stdout.strip():
        raise run.error("no answer")
    if generated != GENERATED_TOKENS:
        raise run.error(f"the server generated {generated} tokens, not {GENERATED_TOKENS}")
    return Answer(run.seconds, prefilled, prefill_seconds)


def visit(bench: Bench, agent: Agent, instructions: bool) -> list[Answer]:
    """Takes a new home through `STEPS` on a new server. tau has to find the server by itself."""
    user = bench.user(agent)
    if isinstance(agent, Pi):
        # pi always sends a limit, and a request's limit beats the server's.
        agent.configure(user.home, f"http://127.0.0.1:{servers.LLAMA_PORT}/v1", GENERATED_TOKENS)
    answers = []
    with servers.llama(bench.folder(), "-n", str(GENERATED_TOKENS), "--ignore-eos", "--temp", "0"):
        for _, name, question in STEPS:
            project = user.home / name
            project.mkdir()
            if instructions:
                write(project / "AGENTS.md", texts.prose(Random(name), 2000))
            answers.append(ask(replace(user, project=project), question))
    return answers


def run(bench: Bench) -> None:
    runs = bench.runs or 3
    agents = [bench.tau, *bench.peers("pi")]
    for instructions in (False, True):
        jobs = {agent.label: partial(visit, bench, agent, instructions) for agent in agents}
        visits = bench.interleave(jobs, runs)
        for step, (title, _, _) in enumerate(STEPS):
            answers = {label: [each[step] for each in found] for label, found in visits.items()}
            times = {label: median(a.seconds for a in found) for label, found in answers.items()}
            rows: dict[str, list[str]] = {label: [] for label in jobs}
            for label, seconds in times.items():
                tokens = median(answer.prefilled for answer in answers[label])
                prefill = duration(median(answer.prefill_seconds for answer in answers[label]))
                base = times.get(bench.tau.label)
                rows[label] = [duration(seconds), ratio(seconds, base), f"{tokens:,.0f}", prefill]
            title += ", with a 2 kB AGENTS.md" if instructions else ""
            table(title, runs, ["Time", "Ratio", "Tokens prefilled", "Of which prefill"], rows)
