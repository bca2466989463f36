"""The contenders: how each is installed, pointed at a server and asked one question."""

import json
from abc import ABC, abstractmethod
from pathlib import Path

import install

MODEL = "bench-model"
KEY_VARIABLE = "BENCH_API_KEY"


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


class Agent(ABC):
    name: str
    version = ""
    one_shot_flags: tuple[str, ...] = ("-p",)

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}".strip()

    @property
    @abstractmethod
    def program(self) -> Path: ...

    @abstractmethod
    def configure(self, home: Path, url: str) -> None:
        """Makes `MODEL` at `url` the default."""

    def environment(self) -> dict[str, str]:
        return {}


class Tau(Agent):
    name = "tau"

    def __init__(self, program: Path) -> None:
        self._program = program

    @property
    def program(self) -> Path:
        return self._program

    def configure(self, home: Path, url: str) -> None:
        write(home / ".tau/catalog.toml", catalog_entry(url))


def catalog_entry(url: str) -> str:
    return (
        '[[providers]]\nname = "bench"\nkind = "openai-compatible"\n'
        f'base_url = "{url}"\nmodels = ["{MODEL}"]\n'
    )


class Peer(Agent):
    @property
    def prefix(self) -> Path:
        return install.PEERS / f"{self.name}-{self.version}"

    @property
    def program(self) -> Path:
        return self.prefix / "bin" / self.name

    def environment(self) -> dict[str, str]:
        return {KEY_VARIABLE: "none"}

    def install(self) -> None:
        install.once(self.prefix, self.fetch)

    @abstractmethod
    def fetch(self) -> None: ...


class Aichat(Peer):
    name = "aichat"
    version = "0.30.0"
    one_shot_flags = ()

    def fetch(self) -> None:
        install.conda(self.prefix, f"aichat={self.version}")

    def configure(self, home: Path, url: str) -> None:
        client = {
            "type": "openai-compatible",
            "name": "bench",
            "api_base": url,
            "models": [{"name": MODEL}],
        }
        config = {"model": f"bench:{MODEL}", "clients": [client]}
        write(home / ".config/aichat/config.yaml", json.dumps(config))


class Pi(Peer):
    name = "pi"
    version = "1.11.0"

    def fetch(self) -> None:
        install.npm(self.prefix, f"@earendil-works/pi-coding-agent@{self.version}")

    def environment(self) -> dict[str, str]:
        return {"PATH": f"{self.prefix}/bin:/usr/bin:/bin", "PI_OFFLINE": "1"}

    def configure(self, home: Path, url: str, max_tokens: int | None = None) -> None:
        model = {"id": MODEL, **({"maxTokens": max_tokens} if max_tokens else {})}
        provider = {
            "baseUrl": url,
            "api": "openai-completions",
            "apiKey": "none",
            "models": [model],
        }
        settings = {"defaultProvider": "bench", "defaultModel": MODEL}
        write(home / ".pi/agent/models.json", json.dumps({"providers": {"bench": provider}}))
        write(home / ".pi/agent/settings.json", json.dumps(settings))


class TauAi(Peer):
    name = "tau-ai"
    version = "0.4.8"
    one_shot_flags = ("--provider", "bench", "-p")

    @property
    def prefix(self) -> Path:
        return install.SERVERS / "env-tau-ai"

    @property
    def program(self) -> Path:
        return self.prefix / "bin/tau"

    def environment(self) -> dict[str, str]:
        return {**super().environment(), "TAU_NO_UPDATE_CHECK": "1", "TAU_OFFLINE": "1"}

    def fetch(self) -> None:
        install.servers()

    def install(self) -> None:
        # The real-server suite shares this copy, and setup.sh knows when it is current.
        self.fetch()

    def configure(self, home: Path, url: str) -> None:
        write(
            home / ".tau/catalog.toml",
            f'schema_version = 1\n{catalog_entry(url)}display_name = "bench"\n'
            f'default_model = "{MODEL}"\napi_key_env = "{KEY_VARIABLE}"\ndocs_url = "{url}"\n',
        )


class Codex(Peer):
    name = "codex"
    version = "0.177.4"
    one_shot_flags = ("exec", "--skip-git-repo-check")

    @property
    def program(self) -> Path:
        # The native binary, so that Node's start-up in the launcher isn't counted against it.
        return next(self.prefix.glob("lib/node_modules/@openai/**/vendor/*/bin/codex"))

    def fetch(self) -> None:
        install.npm(self.prefix, f"@openai/codex@{self.version}")

    def configure(self, home: Path, url: str) -> None:
        write(
            home / ".codex/config.toml",
            f'model = "{MODEL}"\nmodel_provider = "bench"\n'
            # Or it waits five seconds at exit, trying to send them.
            "analytics.enabled = false\n"
            f'[model_providers.bench]\nname = "bench"\nbase_url = "{url}"\n',
        )


class Zerostack(Peer):
    name = "zerostack"
    version = "1.8.5"

    def fetch(self) -> None:
        install.cargo(self.prefix, f"zerostack@{self.version}")

    def configure(self, home: Path, url: str) -> None:
        provider = {"provider_type": "openai", "base_url": url, "api_key_env": KEY_VARIABLE}
        config = {
            "provider": "bench",
            "model": MODEL,
            "custom_providers": {"bench": provider},
            # Or it spends a second trying to reach that search service.
            "enable-exa-mcp": False,
        }
        write(home / ".config/zerostack/config.json", json.dumps(config))


PEERS: dict[str, type[Peer]] = {peer.name: peer for peer in (Aichat, Pi, TauAi, Codex, Zerostack)}
