"""Whether a well-used home slows a one-shot, and how fast long sessions resume."""

import os
from functools import partial
from random import Random

import mock_server
import replies
import sessions
import texts
from agents import write
from harness import Bench, Case
from measure import RunError

SESSIONS = 10_000
SKILLS = 200


def crowded(bench: Bench) -> None:
    with mock_server.serve(replies.greeting()) as url:
        empty, full = bench.user(bench.tau, url), bench.user(bench.tau, url)
        folder = sessions.write_many(full.home, full.project, SESSIONS)
        random = Random(SKILLS)
        for number in range(SKILLS):
            name = f"{texts.words(random, 1)}-{number}"
            head = f"---\nname: {name}\ndescription: {texts.sentence(random)}\n---\n"
            write(full.home / f".tau/skills/{name}/SKILL.md", head + texts.prose(random, 2000))
        label = f"{SESSIONS:,} sessions and {SKILLS} skills"
        cases = [
            Case("Empty home", empty.ask("say hi"), replies.ANSWER),
            Case(label, full.ask("say hi"), replies.ANSWER),
        ]
        bench.compare("One one-shot, instant server", cases, runs=30)
    if any(other.is_dir() and other != folder for other in folder.parent.glob("home-*")):
        raise RunError(f"tau did not save into {folder.name}, so it never met the crowd")


def resume(bench: Bench) -> None:
    marker = sessions.LAST_WORDS.encode()
    answer, summary = replies.text(replies.ANSWER), replies.text("A summary of the work so far.")

    def reply(body: bytes) -> bytes:
        # Only a request that holds the end of the history earns the answer.
        return answer if marker in body else summary

    with mock_server.serve({replies.CHAT: reply}) as url:
        for compacted, kind in [(True, "compacted along the way"), (False, "never compacted")]:
            cases = []
            for megabytes in (10, 100):
                user = bench.user(bench.tau, url)
                path = user.home / "long.jsonl"
                sessions.write_long(path, user.project, megabytes * 10**6, compacted=compacted)
                # Sessions only grow, so this undoes the run before, and any compaction in it.
                rewind = partial(os.truncate, path, path.stat().st_size)
                command = user.ask("hi", "--session", str(path))
                cases.append(Case(f"{megabytes} MB", command, replies.ANSWER, before=rewind))
            bench.compare(f"Resuming a session, {kind}", cases, runs=5, memory=True)


def run(bench: Bench) -> None:
    crowded(bench)
    resume(bench)
