"""Rewrites link-order.txt with the functions that a one-shot runs. It needs valgrind.

The kernel maps a program's pages in runs of sixteen, so scattered start-up code brings most of the
binary into memory. build.rs has the linker put the listed functions together. A stale entry costs
only memory; run this again after changing the toolchain, the version or the dependencies.
"""

import collections
import http.server
import json
import re
import subprocess
import tempfile
import threading
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPLY = b'data: {"choices":[{"delta":{"content":"Hi."},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'


class Model(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.answer(404, b"")

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, REPLY)

    def answer(self, status: int, body: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def build_with_symbols() -> str:
    cargo = ["cargo", "rustc", "--release", "--bin", "tau", "--message-format=json"]
    lines = subprocess.check_output([*cargo, "--", "-Cstrip=none"], cwd=HERE.parent).splitlines()
    executables = [json.loads(line).get("executable") for line in lines]
    return str([path for path in executables if path][-1])


def functions_run(binary: str) -> set[str]:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        for folder in (".tau", "project"):
            (home / folder).mkdir()
        (home / ".tau/catalog.toml").write_text(
            '[[providers]]\nname = "mock"\nkind = "openai-compatible"\nmodels = ["m"]\n'
            f'base_url = "http://127.0.0.1:{server.server_port}/v1"\n'
        )
        callgrind = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
        subprocess.run(
            [*callgrind, f"--callgrind-out-file={home}/calls", binary, "-p", "hi"],
            cwd=home / "project",
            env={"HOME": scratch, "PATH": "/usr/local/bin:/usr/bin:/bin"},
            stdin=subprocess.DEVNULL,
            check=True,
        )
        return set(re.findall(r"^fn=([\w$.]+)", (home / "calls").read_text(), re.MULTILINE))


def without_hash(symbol: str) -> str:
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h*", symbol)


def main() -> None:
    binary = build_with_symbols()
    listing = subprocess.check_output(["nm", "--defined-only", binary], text=True).splitlines()
    own = {line.split()[-1] for line in listing}
    namesakes = collections.Counter(map(without_hash, own))
    # A name outlives its hash, but that of a generic function would bring all its instances along.
    patterns = {
        without_hash(symbol) if namesakes[without_hash(symbol)] == 1 else symbol
        for symbol in functions_run(binary) & own
    }
    (HERE / "link-order.txt").write_text("".join(f"{pattern}\n" for pattern in sorted(patterns)))


if __name__ == "__main__":
    main()
