"""What every suite uses: scratch homes, interleaved runs and tables."""

import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

import measure
from agents import Agent, Peer, Tau
from measure import Command, Run, RunError

T = TypeVar("T")
MEMORY_RUNS = 3


@dataclass(frozen=True)
class User:
    """An agent with a scratch home, and a project in it."""

    agent: Agent
    home: Path
    project: Path

    def command(self, *arguments: str) -> Command:
        env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        argv = [str(self.agent.program), *arguments]
        return Command(argv, self.project, env | self.agent.environment())

    def ask(self, prompt: str, *options: str) -> Command:
        return self.command(*options, *self.agent.one_shot_flags, prompt)


@dataclass(frozen=True)
class Case:
    """A row of a table: a command, and what it must print to count."""

    label: str
    command: Command
    answer: str
    before: Callable[[], object] = lambda: None
    execute: Callable[[Command], Run] = measure.execute

    def seconds(self) -> float:
        self.before()
        run = self.execute(self.command)
        run.expect(self.answer)
        return run.seconds

    def peak_bytes(self) -> int:
        self.before()
        run, peak = measure.peak_memory(self.command)
        run.expect(self.answer)
        return peak


@dataclass
class Bench:
    tau: Tau
    installed: list[Peer]
    scratch: Path
    runs: int | None
    failed: bool = False

    def peers(self, *names: str) -> list[Peer]:
        return [peer for peer in self.installed if peer.name in names]

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def user(self, agent: Agent, url: str | None = None) -> User:
        """Without a `url`, the home has no configuration."""
        home = self.folder()
        (home / "project").mkdir()
        if url:
            agent.configure(home, url)
        return User(agent, home, home / "project")

    def fail(self, label: str, error: RunError) -> None:
        self.failed = True
        print(f"FAILED {label}: {error}", file=sys.stderr)

    def interleave(self, jobs: Mapping[str, Callable[[], T]], runs: int) -> dict[str, list[T]]:
        """Takes turns, so that a busy spell hits all alike. A job that ever fails is left out."""
        results: dict[str, list[T]] = {label: [] for label in jobs}
        for turn in range(runs):
            # No job always follows the same one, whose mess it might inherit.
            for label in list(results)[:: -1 if turn % 2 else 1]:
                try:
                    results[label].append(jobs[label]())
                except RunError as error:
                    self.fail(label, error)
                    del results[label]
        return results

    def compare(
        self, title: str, cases: Sequence[Case], runs: int, *, memory: bool = False
    ) -> dict[str, float]:
        """Prints a table, and returns the median seconds of the rows that worked."""
        runs = self.runs or runs
        samples = self.interleave({case.label: case.seconds for case in cases}, 1 + runs)
        # The first run only warms caches.
        samples = {label: seconds[1:] for label, seconds in samples.items()}
        times = {label: median(seconds) for label, seconds in samples.items()}
        first = cases[0].label
        header = ["Time", "Range", "Ratio"]
        rows = {
            label: [
                duration(times[label]),
                f"{duration(min(seconds))} to {duration(max(seconds))}",
                ratio(times[label], times.get(first)),
            ]
            for label, seconds in samples.items()
        }
        if memory:
            # In runs of their own, so that the wrapper isn't in the times.
            jobs = {case.label: case.peak_bytes for case in cases if case.label in rows}
            sizes = self.interleave(jobs, min(runs, MEMORY_RUNS))
            peaks = {label: median(values) for label, values in sizes.items()}
            header += ["Peak RSS", "Ratio"]
            for label, peak in peaks.items():
                rows[label] += [f"{peak / 1e6:.1f} MB", ratio(peak, peaks.get(first))]
        table(title, runs, header, {case.label: rows.get(case.label, []) for case in cases})
        return times


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def ratio(value: float, base: float | None) -> str:
    return f"{value / base:.2f}x" if base else "-"


def table(title: str, runs: int, header: list[str], rows: Mapping[str, list[str]]) -> None:
    """Cells that a row lacks are shown as failed."""
    lines = [["", *header], ["---", *["---:"] * len(header)]]
    for label, cells in rows.items():
        lines.append([label, *cells, *["failed"] * (len(header) - len(cells))])
    print(f"\n{title} (runs: {runs})\n")
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), flush=True)
