"""Runs through the real gateway, with the tools of a real MCP server."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jsonschema
import pytest
import yaml
from harness import BIN, MODELS, PROTOCOLS, Response, Simulator, account, http, run_gateway

SHOP = [sys.executable, str(Path(__file__).with_name("shop.py"))]
CLAUDE, GPT, GEMINI = MODELS["messages"], MODELS["responses"], MODELS["generate-content"]
API = yaml.safe_load((Path(__file__).parent.parent / "docs/openapi.yaml").read_text())


def conform(value: Any, name: str) -> Any:
    """Checks a value against the OpenAPI file."""
    jsonschema.Draft202012Validator({**API, "$ref": f"#/components/schemas/{name}"}).validate(value)
    return value


def until(condition: Callable[[], Any]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def calls(*names: str, order: str = "A") -> dict[str, Any]:
    return {"reply": {"calls": [{"name": name, "arguments": {"order": order}} for name in names]}}


def body(model: str = CLAUDE, **more: Any) -> dict[str, Any]:
    return {"model": model, "messages": [{"role": "user", "content": "Go."}], "mcp": ["shop"], **more}


def events_of(response: Response) -> list[dict[str, Any]]:
    """The events with their ids, once what holds for every stream is checked."""
    assert response.status == 200, response.text
    events = []
    for frame in response.text.split("\n\n")[:-1]:
        if not frame.startswith(":"):
            fields = dict(line.split(": ", 1) for line in frame.split("\n"))
            events.append({**conform(json.loads(fields["data"]), "Event"), "at": fields["id"]})
            assert events[-1]["type"] == fields["event"]
    assert [event for event in events if event["type"] in ("completed", "error")] == events[-1:]
    return events


@dataclass
class World:
    home: Path
    sim: Simulator
    url: str = ""
    processes: ExitStack = field(default_factory=ExitStack)

    def stdio(self, name: str = "shop") -> str:
        return f"[mcp.{name}]\ncommand = {json.dumps([*SHOP, str(self.home)])}\n"

    def start(self, config: str, **env: str) -> None:
        """Starts a gateway, after `kill -9` of the one before."""
        self.processes.close()
        config = f"store = 'sqlite:{self.home}/store.db'\nretries.attempts = 1\n{config}"
        self.url = self.processes.enter_context(run_gateway(self.home, self.sim, config, env))

    def post(self, request: Any, key: str = "run-1", **headers: str) -> Response:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return http(f"{self.url}/interlingua/runs", request, {"idempotency-key": key, **headers})

    def run(self, request: Any, key: str = "run-1", **headers: str) -> list[dict[str, Any]]:
        return events_of(self.post(request, key, **headers))

    def open(self, request: Any) -> Any:
        url, headers = f"{self.url}/interlingua/runs", {"idempotency-key": "run-1"}
        return urllib.request.urlopen(urllib.request.Request(url, json.dumps(request).encode(), headers))

    def effects(self) -> list[dict[str, Any]]:
        file = self.home / "effects"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def done(self) -> list[str]:
        return [effect["tool"] for effect in self.effects()]

    def unknown(self, **headers: str) -> list[dict[str, Any]]:
        listed = http(f"{self.url}/interlingua/unknown-calls", None, headers).json()
        return [conform(call, "UnknownCall") for call in listed["calls"]]

    def settle(self, key: str, settlement: Any, **headers: str) -> int:
        return http(f"{self.url}/interlingua/unknown-calls/{key}", settlement, headers).status

    def command(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        env = {name.upper().replace("-", "_") + "_KEY": account(name) for name in PROTOCOLS}
        env["HOME"] = str(self.home)
        command = [BIN / "interlingua", *arguments]
        done = subprocess.run(command, cwd=self.home, env=env, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done


@pytest.fixture
def world(tmp_path: Path, sim: Simulator) -> Iterator[World]:
    world = World(tmp_path, sim)
    with world.processes:
        yield world
    for hold in tmp_path.glob("hold-*"):
        hold.unlink()


@contextmanager
def http_shop(home: Path, form: str) -> Iterator[str]:
    """Gives the configuration of a shop on streamable HTTP."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process = subprocess.Popen([*SHOP, str(home), str(port), form], env={})
    try:
        until(is_up)
        yield f"[mcp.shop]\nurl = 'http://127.0.0.1:{port}/mcp'\n"
    finally:
        process.kill()
        process.wait()


STEPS = ["turn 1", "pay", "turn 2", "ship", "turn 3"]


@pytest.mark.parametrize(
    ("fault", "step"),
    [("upstream", step) for step in STEPS[::2]] + [(how, step) for how in ("gone", "kill") for step in STEPS],
)
def test_p16_a_run_is_interrupted_at_each_step_and_resumed_on_another_vendor(
    world: World, fault: str, step: str
) -> None:
    turns = [calls("pay"), calls("ship"), {}]
    index, is_tool = STEPS.index(step) // 2, not step.startswith("turn")
    hold = world.home / f"hold-{step}"
    if is_tool:
        hold.touch()
    elif fault == "gone":
        turns[index] |= {"fault": {"kind": "stall", "ms": 300}}
    else:
        spoil = {"kind": "cut" if fault == "upstream" else "stall", "after": "all_content"}
        turns.insert(index, {**turns[index], "fault": spoil})
    world.sim.push(*turns)
    world.start(world.stdio())
    first, second = [(CLAUDE, GPT), (GPT, GEMINI), (GEMINI, CLAUDE)][index]

    if fault == "upstream":
        assert world.run(body(first))[-1]["retryable"]
    else:
        with world.open(body(first)):
            until(lambda: step in world.done() if is_tool else len(world.sim.records()) > index)
            if fault == "kill":
                world.start(world.stdio())
        assert fault == "kill" or world.unknown() == []
        hold.unlink(missing_ok=True)

    events = world.run(body(second))
    if fault == "kill" and is_tool:
        assert events[-1]["code"] == "outcome_unknown" and not events[-1]["retryable"]
        assert world.run(body(second))[-1] == events[-1]
        [call] = world.unknown()
        [task] = json.loads(world.command("usage", "--by", "task", "--json").stdout)
        assert (task["name"], task["tool_failures"]) == ("run-1", 1)
        assert (call["tool"], call["key"]) == (step, world.effects()[-1]["key"])
        assert world.settle(call["key"], {"ran": True, "output": "confirmed"}) == 200
        events = world.run(body(second))

    assert events[-1]["type"] == "completed", events[-1]
    assert world.done() == ["pay", "ship"]
    assert [event["name"] for event in events if event["type"] == "tool_result"] == ["pay", "ship"]
    # A run whose client has gone finishes its step, and may be past the next before the client is missed.
    assert fault == "gone" or events[-1]["target"] == second
    assert "rejected" not in [record["outcome"] for record in world.sim.records()]


def test_p16_fifty_copies_on_two_gateways_run_each_tool_once(world: World) -> None:
    world.sim.push(calls("pay", "ship"), calls("look"))
    world.start(world.stdio())
    other = World(world.home, world.sim)
    with other.processes, ThreadPoolExecutor(50) as pool:
        (world.home / "gateway.log").rename(world.home / "first.log")
        other.start(world.stdio())
        responses = list(pool.map(lambda gateway: gateway.post(body()), [world, other] * 25))
    assert len({response.text.replace(": keep-alive\n\n", "") for response in responses}) == 1
    assert events_of(responses[0])[-1]["type"] == "completed"
    assert sorted(world.done()) == ["look", "pay", "ship"]
    assert len(world.sim.records()) == 3


@pytest.mark.parametrize("form", ["stdio", "json", "sse", "newest"])
def test_each_transport_gives_results_and_a_dead_server_an_unknown_outcome(world: World, form: str) -> None:
    with ExitStack() as stack:
        shop = world.stdio() if form == "stdio" else stack.enter_context(http_shop(world.home, form))
        world.start(shop + "keyed_by.pay = ['order']\n")
        label = {"reply": {"calls": [{"name": "label", "arguments": {}}]}}
        world.sim.push(calls("pay"), calls("pay"), calls("pay", order="declined"), label)
        events = world.run(body())
        results = [(event["output"], event["is_error"]) for event in events if "output" in event]
        assert results[:2] == [("paid A", False)] * 2 and results[2][1]
        assert '"media_type":"image/png"' in world.sim.records()[-1]["body"]
        assert world.done() == ["pay", "pay"]

        world.sim.push(calls("pay", order="crash"))
        assert world.run(body(), "run-2")[-1]["code"] == "outcome_unknown"
        assert world.settle(world.unknown()[0]["key"], {"ran": True, "output": "confirmed"}) == 200
        # A command is started again. A server at a URL has to come back by itself.
        last = world.run(body(), "run-2")[-1]
        assert "confirmed" in last["text"] if form == "stdio" else last["code"] == "mcp_unavailable"
        assert world.run(body()) == events


@pytest.mark.parametrize(
    ("setting", "runs"), [("", 1), ("trust_hints = true", 2), ("read_only = ['lo*']", 2)]
)
def test_a_tool_is_read_only_only_if_the_configuration_says_so(world: World, setting: str, runs: int) -> None:
    (world.home / "hold-look").touch()
    world.sim.push(calls("look"))
    world.start(world.stdio() + setting)
    with world.open(body()):
        until(world.done)
        world.start(world.stdio() + setting)
    (world.home / "hold-look").unlink()
    assert world.run(body())[-1]["type"] == ("error" if runs == 1 else "completed")
    assert world.done() == ["look"] * runs


def test_a_stopping_gateway_waits_for_a_tool_whose_client_has_gone(world: World) -> None:
    (world.home / "hold-pay").touch()
    world.sim.push(calls("pay"))
    world.start(world.stdio())
    with world.open(body()):
        until(world.done)
    os.kill(world.effects()[0]["parent"], signal.SIGTERM)
    until(lambda: "stopping" in (world.home / "gateway.log").read_text())
    (world.home / "hold-pay").unlink()
    until(lambda: not any((world.home / "store.db.runs").iterdir()))
    world.start(world.stdio())
    assert "paid A" in world.run(body())[-1]["text"]
    assert world.done() == ["pay"]


def test_a_stream_resumes_and_its_calls_are_in_the_ledger(world: World) -> None:
    world.sim.push(calls("pay"), calls("pay", order="declined"))
    world.start(world.stdio())
    stopped = world.run(body(limits={"rounds": 2}), x_interlingua_task="ticket")
    assert stopped[-1]["code"] == "round_limit"
    rest = world.run(body(stream=True), last_event_id=stopped[-1]["at"], x_interlingua_task="ticket")
    whole = world.run(body())
    assert stopped[:-1] + rest == whole
    assert world.run(body(), last_event_id=whole[0]["at"]) == whole[1:]

    [task] = json.loads(world.command("usage", "--by", "task", "--json").stdout)
    assert [task[name] for name in ("name", "requests", "tool_runs", "tool_failures")] == ["ticket", 3, 2, 1]
    assert task["cost"] == whole[-1]["cost"]
    turns = [event["request_id"] for event in whole if event["type"] == "usage"]
    records = [conform(http(f"{world.url}/interlingua/requests/{id}").json(), "Request") for id in turns]
    outcomes = [[(call["tool"], call["outcome"]) for call in record["tools"]] for record in records]
    assert outcomes == [[("pay", "answered")], [("pay", "failed")], []]


def test_a_run_without_a_key_is_given_one_and_can_be_cancelled(world: World) -> None:
    world.sim.push({"fault": {"kind": "stall"}})
    world.start("")
    request = body(mcp=[])
    with urllib.request.urlopen(f"{world.url}/interlingua/runs", json.dumps(request).encode()) as stream:
        key = stream.headers["idempotency-key"]
        until(world.sim.records)
        assert http(f"{world.url}/interlingua/runs/{key}/cancel", {}).json() == {"cancelled": True}
        assert '"code":"cancelled"' in stream.read().decode()
    assert world.run(request, key)[-1]["type"] == "completed"


def test_bad_requests_are_refused_before_anything_runs(world: World) -> None:
    world.start(world.stdio() + "[mcp.broken]\ncommand = ['/no/such/program']\n")
    tool = {"type": "function", "function": {"name": "own"}}
    for request, said in [
        (body(mcp=["other"]), "[mcp.other]"),
        (body(mcp=[{"command": ["ls"]}]), "mcp[0]"),
        (body(mcp="shop"), "mcp"),
        (body(limits={"rounds": 0}), "limits.rounds"),
        (body(limits={"turns": 1}), "limits.turns"),
        (body(tools=[tool]), "`own`"),
        (body(""), "model"),
        ([], "object"),
    ]:
        response = world.post(request)
        assert response.status == 400 and said in response.json()["error"]["message"], response.text
    assert world.post(body(), last_event_id="1").status == 404
    assert world.post(body(), last_event_id="one").status == 400
    assert http(f"{world.url}/interlingua/runs", body(), {"last-event-id": "1"}).status == 400
    assert world.settle("none", {"ran": False}) == 404
    assert world.settle("none", {"ran": True}) == 400
    assert world.run(body(mcp=["broken"]))[-1]["code"] == "mcp_unavailable"
    assert world.post(body()).status == 409
    assert world.sim.records() == []


def test_keys_have_their_own_servers_runs_and_calls(world: World) -> None:
    keys = "".join(f"[keys.{name}]\nkey_env = '{name}'\nmcp = ['sh*']\n" for name in "AB")
    shop = world.stdio() + "keyed_by.pay = ['order']\n"
    world.start(f"{shop}{keys}[keys.C]\nkey_env = 'C'\n", A="key-a", B="key-b", C="key-c")
    a, b, c = ({"authorization": f"Bearer key-{name}"} for name in "abc")
    assert world.post(body(), **c).status == 403
    for key in a, b:
        world.sim.push(calls("pay"))
        assert world.run(body(), **key)[-1]["type"] == "completed"
    assert world.done() == ["pay", "pay"]

    world.sim.push(calls("pay", order="crash"))
    world.run(body(), "run-2", **a)
    [call] = world.unknown(**a)
    assert (world.unknown(**b), world.settle(call["key"], {"ran": False}, **b)) == ([], 404)


def test_a_server_gets_only_its_own_environment_and_clashing_tools_a_prefix(world: World) -> None:
    second = world.stdio("second") + "env.MODE = 'test'\npass_env = ['SHOP_TOKEN']\n"
    world.start(world.stdio() + second, SHOP_TOKEN="token", OTHER="private")
    world.sim.push({"reply": {"calls": [{"name": "second_environment", "arguments": {}}]}})
    events = world.run(body(mcp=["shop", "second"]))
    assert events[-1]["type"] == "completed", events[-1]
    [output] = [event["output"] for event in events if "output" in event]
    # Python sets LC_CTYPE itself.
    env = {name: value for name, value in json.loads(output).items() if name != "LC_CTYPE"}
    assert env == {"HOME": str(world.home), "MODE": "test", "SHOP_TOKEN": "token"}


def test_chat_uses_the_tools_and_keeps_them_across_a_switch(world: World) -> None:
    world.start(world.stdio())
    world.sim.push(calls("pay"), {}, calls("ship"))
    done = world.command("chat", "-m", CLAUDE, "--mcp", "shop", stdin=f"Pay.\n/model {GEMINI}\nShip.\n")
    assert "<- pay: paid A" in done.stderr and "shipped A" in done.stdout
    assert "paid A" in world.sim.records()[-1]["body"]
    assert world.done() == ["pay", "ship"]
