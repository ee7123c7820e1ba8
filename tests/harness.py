"""The real gateway and the simulator, each as a process."""

import json
import os
import re
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any

BIN = Path(os.environ.get("INTERLINGUA_BIN_DIR", Path(__file__).parent.parent / "target/debug")).resolve()

# A current model for each protocol, at the provider that speaks only that protocol.
MODELS = {
    "chat": "chat/gpt-4.1",
    "responses": "responses/gpt-6.1-sol",
    "messages": "messages/claude-sonnet-5-5",
    "generate-content": "generate-content/gemini-3.8-flash",
    "interactions": "interactions/gemini-3.8-flash",
}
PROTOCOLS = list(MODELS)


@dataclass
class Response:
    status: int
    headers: Message
    text: str

    def json(self) -> Any:
        return json.loads(self.text)

    def events(self) -> list[Any]:
        """The JSON payloads of an event stream."""
        return [json.loads(data) for data in re.findall(r"^data: (\{.*)$", self.text, re.MULTILINE)]


def http(url: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Response:
    """A POST of `body` as JSON, or a GET if there is none."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json", **(headers or {})})
    try:
        response = urllib.request.urlopen(request, timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Response(response.status, response.headers, response.read().decode())


@contextmanager
def serving(command: list[Any], log: Path, env: Mapping[str, str]) -> Iterator[str]:
    """Runs a server, and gives the first URL that it prints."""
    with log.open("w") as out:
        process = subprocess.Popen(command, stdout=out, stderr=out, env=env, cwd=log.parent)
    try:
        deadline = time.monotonic() + 60
        while not (url := re.search(r"(http://127\.0\.0\.1:\d+)\s", log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.01)
        yield url[1]
    finally:
        process.kill()
        process.wait()


@dataclass
class Simulator:
    url: str

    def push(self, *scripts: Mapping[str, Any]) -> None:
        response = http(f"{self.url}/sim/scripts", scripts)
        assert response.status < 300, response.text

    def pending(self) -> int:
        return int(http(f"{self.url}/sim/scripts").json()["pending"])

    def records(self) -> list[dict[str, Any]]:
        return list(http(f"{self.url}/sim/records").json())

    def reset(self) -> None:
        http(f"{self.url}/sim/reset", {})


@contextmanager
def run_simulator(home: Path) -> Iterator[Simulator]:
    with serving([BIN / "interlingua-sim", "--listen", "127.0.0.1:0"], home / "simulator.log", {}) as url:
        yield Simulator(url)


def account(protocol: str) -> str:
    """The key of the provider for `protocol`, which is its account at the simulator."""
    return f"secret-of-{protocol}"


@contextmanager
def run_gateway(
    home: Path, sim: Simulator | None, config: str = "", env: Mapping[str, str] | None = None
) -> Iterator[str]:
    """Gives the URL of a gateway. With a simulator, it has a provider named after each protocol."""
    variables = {"HOME": str(home), **(env or {})}
    if sim:
        for protocol in PROTOCOLS:
            variable = protocol.upper().replace("-", "_") + "_KEY"
            variables[variable] = account(protocol)
            config += f"\n[providers.{protocol}]\nprotocol = '{protocol}'\nbase_url = '{sim.url}'"
            config += f"\napi_key_env = '{variable}'"
    (home / "interlingua.toml").write_text(f"listen = '127.0.0.1:0'\n{config}\n")
    with serving([BIN / "interlingua", "serve"], home / "gateway.log", variables) as url:
        yield url
