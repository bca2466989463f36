"""A whole one-shot that calls the `grep` tool once, beside ripgrep alone."""

import shutil
from dataclasses import replace
from pathlib import Path
from random import Random

import mock_server
import replies
import texts
from agents import write
from harness import Bench, Case

FILES = 50_000
RARE_WORD = "quokka"
# It shares the rare word's line and is in no call, so seeing it proves the match.
PROOF = "found-the-marsupial"


def plant(root: Path) -> None:
    random = Random(FILES)
    lines = [texts.code(random) + "\n" for _ in range(5000)]
    for number in range(FILES):
        text = "".join(random.choices(lines, k=random.randint(10, 150)))
        if number == FILES // 2:
            text += f"// {RARE_WORD} {PROOF}\n"
        write(root / f"part{number // 1000}/module{number // 25 % 40}/file{number}.rs", text)


def run(bench: Bench) -> None:
    call = replies.tool_call(1, "grep", pattern=RARE_WORD)
    found, missed = replies.text(PROOF), replies.text("The search found nothing.")

    def reply(body: bytes) -> bytes:
        if RARE_WORD.encode() not in body:
            return call
        return found if PROOF.encode() in body else missed

    with mock_server.serve({replies.CHAT: reply}) as url:
        user = bench.user(bench.tau, url)
        plant(user.project)
        command = user.ask("find the word", "--tools", "+grep")
        cases = [Case("tau", command, PROOF)]
        if rg := shutil.which("rg"):
            cases.insert(0, Case("rg", replace(command, argv=[rg, "-n", RARE_WORD, "."]), PROOF))
        bench.compare(f"One rare word in {FILES:,} files", cases, runs=9)
