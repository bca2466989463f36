"""Writes saved sessions in the JSONL format that tau and tau-ai share."""

import hashlib
from pathlib import Path
from random import Random

import texts
from agents import MODEL, write
from replies import compact

LAST_WORDS = "That was the last turn."
# About 60,000 tokens, which is where a long session would be compacted.
BYTES_BETWEEN_COMPACTIONS = 300_000
TIME = 1_767_225_600


class Session:
    def __init__(self, random: Random, project: Path) -> None:
        self.random = random
        self.lines: list[str] = []
        self.size = 0
        self.tip: str | None = None
        self.entry("session_info", created_at=TIME, cwd=str(project))
        self.entry("model_change", model=MODEL, provider="bench")
        self.entry("thinking_level_change", thinking_level="off")

    def entry(self, kind: str, **fields: object) -> str:
        parent = {"parent_id": self.tip} if self.tip else {}
        self.tip = self.random.randbytes(16).hex()
        head = {"id": self.tip, **parent, "timestamp": TIME + len(self.lines), "type": kind}
        self.lines.append(compact(head | fields) + "\n")
        self.size += len(self.lines[-1])
        return self.tip

    def message(self, role: str, content: object, **fields: object) -> str:
        message = {"role": role, "content": content, **fields, "timestamp": TIME * 1000}
        return self.entry("message", message=message)

    def assistant(self, block: object, stop_reason: str) -> None:
        tokens = {"input": 900, "output": 40, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 940}
        cost = dict.fromkeys(["input", "output", "cacheRead", "cacheWrite", "total"], 0.0)
        self.message(
            "assistant",
            [block],
            api="openai-completions",
            provider="bench",
            model=MODEL,
            usage={**tokens, "cost": cost},
            stopReason=stop_reason,
        )

    def turn(self, reads: int, answer: str | None = None) -> str:
        """A question, some file reads and an answer. Returns the question's id."""
        question = self.message("user", texts.sentence(self.random))
        for _ in range(reads):
            call, path = f"call_{len(self.lines)}", f"src/{texts.words(self.random, 1)}.rs"
            block = {"type": "toolCall", "id": call, "name": "read", "arguments": {"path": path}}
            self.assistant(block, "toolUse")
            result = [{"type": "text", "text": texts.prose(self.random, 4000)}]
            self.message("toolResult", result, toolCallId=call, toolName="read", isError=False)
        self.assistant({"type": "text", "text": answer or texts.prose(self.random, 300)}, "stop")
        return question

    def save(self, path: Path) -> None:
        write(path, "".join(self.lines))


def write_long(path: Path, project: Path, size: int, *, compacted: bool) -> None:
    """A session of about `size` bytes that ends with `LAST_WORDS`."""
    session = Session(Random(size), project)
    compacted_at = 0
    while session.size < size:
        question = session.turn(reads=3)
        if compacted and session.size - compacted_at > BYTES_BETWEEN_COMPACTIONS:
            summary = texts.prose(session.random, 2000)
            session.entry("compaction", summary=summary, first_kept_entry_id=question)
            compacted_at = session.size
    session.turn(reads=0, answer=LAST_WORDS)
    session.save(path)


def write_many(home: Path, project: Path, count: int) -> Path:
    """Short sessions and their index, in the folder of a project that is directly under `home`."""
    digest = hashlib.sha256(bytes(project)).hexdigest()[:6]
    folder = home / f".tau/sessions/home-{project.name}-{digest}"
    random, index = Random(count), []
    for number in range(count):
        path = folder / f"{random.randbytes(16).hex()}.jsonl"
        session = Session(random, project)
        session.turn(reads=0)
        session.save(path)
        record = {
            "id": path.stem,
            "path": str(path),
            "cwd": str(project),
            "model": MODEL,
            "provider_name": "bench",
            "inference_provider": None,
            "inference_provider_mode": "automatic",
            "title": texts.words(random, 4),
            "created_at": TIME + number,
            "updated_at": TIME + number,
        }
        index.append(compact(record) + "\n")
    write(folder / "index.jsonl", "".join(index))
    return folder
