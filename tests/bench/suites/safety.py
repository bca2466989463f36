"""What the sandbox adds to a command, and what snapshots add to a turn."""

import subprocess
from dataclasses import replace

import mock_server
import replies
from harness import Bench, Case, duration
from suites import grep, rounds

ROUNDS = 100


def sandbox(bench: Bench) -> None:
    with mock_server.serve({replies.CHAT: rounds.script(ROUNDS)}) as url:
        user = bench.user(bench.tau, url)
        subprocess.run(["git", "init", "-q"], cwd=user.project, check=True)
        cases = [
            Case(mode, user.ask("run", "--no-undo", "--sandbox", mode), replies.ANSWER)
            for mode in ("off", "workspace")
        ]
        times = bench.compare(f"{ROUNDS} commands, by --sandbox", cases, runs=7)
    if len(times) == len(cases):
        added = (times["workspace"] - times["off"]) / ROUNDS
        print(f"\nThe sandbox adds {duration(added)} to a command.")


def snapshots(bench: Bench) -> None:
    with mock_server.serve({replies.CHAT: rounds.script(1)}) as url:
        user = bench.user(bench.tau, url)
        grep.plant(user.project)
        git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.test"]
        git += ["-c", "gc.auto=0", "-c", "maintenance.auto=false"]
        for arguments in ("init -q", "add .", "commit -qm all", "gc -q"):
            subprocess.run([*git, *arguments.split()], cwd=user.project, check=True)
        turn = user.ask("run")
        first = Case("First turn", turn, replies.ANSWER).seconds()
        cases = [
            Case("git status", replace(turn, argv=["/usr/bin/git", "status"]), "nothing to commit"),
            Case("A turn, with its two snapshots", turn, replies.ANSWER),
            Case("A turn with --no-undo", user.ask("run", "--no-undo"), replies.ANSWER),
        ]
        bench.compare(f"A tree of {grep.FILES:,} files", cases, runs=9)
        print(f"\nThe very first turn, which copies the tree, took {duration(first)}.")


def run(bench: Bench) -> None:
    sandbox(bench)
    snapshots(bench)
