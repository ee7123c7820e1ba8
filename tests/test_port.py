"""`port` and `translate --emit`: what they print is run with the official SDKs against the simulator."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from harness import BIN, MODELS, Simulator

SAMPLES = Path(__file__).parent / "port"
PACKAGES = Path(__file__).parent.parent / "target/node/node_modules"

# Chat Completions takes tools only from a model that is not reasoning.
TARGETS = {"responses": "gpt-6.1-sol", "chat": "gpt-6.1-sol", "chat with tools": "gpt-5.4"}


def interlingua(folder: Path, *arguments: str, text: str | None = None) -> str:
    command = [BIN / "interlingua", *arguments]
    done = subprocess.run(command, cwd=folder, input=text and text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def findings(folder: Path, *arguments: str) -> list[dict[str, Any]]:
    report = json.loads(interlingua(folder, "port", ".", "--json", *arguments))
    return [finding for file in report["files"] for finding in file["findings"]]


def patch(folder: Path, *arguments: str) -> None:
    diff = interlingua(folder, "port", ".", "--diff", *arguments)
    subprocess.run(["git", "apply"], cwd=folder, input=diff.encode(), check=True)


def run(program: Path, sim: Simulator) -> str:
    """Runs a program, after a strict type check if it is TypeScript."""
    env = {"PATH": os.environ["PATH"], "HOME": str(program.parent), "OPENAI_BASE_URL": f"{sim.url}/v1"}
    env |= {"ANTHROPIC_BASE_URL": sim.url, "GOOGLE_GEMINI_BASE_URL": sim.url}
    env |= {f"{vendor}_API_KEY": vendor for vendor in ("OPENAI", "ANTHROPIC", "GEMINI")}
    commands: list[list[Any]] = [[sys.executable if program.suffix == ".py" else "sh", program]]
    if program.suffix == ".ts":
        if not (shutil.which("node") and PACKAGES.exists()):
            missing = pytest.fail if os.environ.get("INTERLINGUA_NO_SKIP") else pytest.skip
            missing("needs Node and scripts/node-packages")
        if not program.with_name("node_modules").exists():
            program.with_name("node_modules").symlink_to(PACKAGES.resolve())
            shutil.copy(SAMPLES / "package.json", program.parent)
        options = "--strict --skipLibCheck --module nodenext --target es2022 --lib es2023 --outDir .out"
        compiler = ["node", PACKAGES / "typescript/bin/tsc", *options.split(), program]
        commands = [compiler, ["node", f".out/{program.stem}.js"]]
    for command in commands:
        done = subprocess.run(command, cwd=program.parent, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{program.read_text()}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.mark.parametrize("sample", sorted(path.name for path in SAMPLES.glob("*.[pt][ys]")))
def test_a_patched_sample_prints_what_it_printed(sample: str, sim: Simulator, tmp_path: Path) -> None:
    def output(program: Path) -> str:
        sim.reset()
        return re.sub(r"the real \S+", "the model", run(program, sim))

    program = Path(shutil.copy(SAMPLES / sample, tmp_path))
    before = output(program)
    assert before.strip()
    for to in ("responses", "chat"):
        shutil.copy(SAMPLES / sample, program)
        model = TARGETS["chat with tools" if to == "chat" and "tool" in sample else to]
        found = findings(tmp_path, "--to", to, "--model", model)
        manual = [finding["snippet"] for finding in found if finding["status"] == "manual"]
        assert program.read_text() == (SAMPLES / sample).read_text()
        patch(tmp_path, "--to", to, "--model", model)
        assert "anthropic" not in program.read_text().lower()
        if to == "chat" and "thinking" in sample:
            # Chat Completions shows no reasoning. The rest runs once the flagged lines are seen to.
            assert [re.sub("=+", "==", it) for it in manual] == ['block.type == "thinking"', "block.thinking"]
            never = "False" if program.suffix == ".py" else "false"
            program.write_text(program.read_text().replace(manual[0], never).replace(manual[1], '""'))
            assert output(program) == before.replace("thought: True\n", "").replace("thought: true\n", "")
        else:
            assert manual == []
            assert output(program) == before
        assert {(it["protocol"], it["model"], it["status"]) for it in sim.records()} == {(to, model, 200)}


CALL = "import anthropic\nc = anthropic.Anthropic()\nr = c.messages.create(model='m', max_tokens=99, {})\n"
HELLO = "messages=[{'role': 'user', 'content': 'Hi'}]"


@pytest.mark.parametrize(
    ("source", "snippet", "reason"),
    [
        (CALL.format("**more"), "c.messages.create(", "run time"),
        (CALL.format("messages=load()"), "load()", "another file"),
        (CALL.format("messages=[{'role': role(), 'content': 'Hi'}]"), "role()", "depends on `role`"),
        (CALL.format("messages=[{'role': 'user', 'content': what()}]"), "what()", "taken for a string"),
        (CALL.format("messages=[{'role': 'assistant', 'content': '{'}]"), "{'role'", "started answer"),
        (CALL.format(f"{HELLO}, stop_sequences=['X']"), "c.messages.create(", "stop_emulated"),
        (CALL.format(f"{HELLO}, stream=flag()"), "c.messages.create(", "depends on `stream`"),
        ("log = []\n" + CALL.format("messages=log") + "log.pop()", "log", "takes items"),
        ("import anthropic\napi = anthropic.Anthropic().messages\napi.stream(**k)", "api.stream", "itself"),
        (CALL.format(HELLO) + "save(r)", "r", "another shape"),
        (CALL.format(HELLO) + "print(r.content[1].text)", "r.content[1]", "place differs"),
        (CALL.format(HELLO) + "print(r.stop_reason)", "r.stop_reason", "`status`"),
        (CALL.format(HELLO) + "c.beta.files.list()", "c.beta.files.list", "not ported"),
        ("client.beta.threads.create()", "client.beta.threads", "retired"),
    ],
)
def test_what_would_run_wrongly_is_flagged(source: str, snippet: str, reason: str, tmp_path: Path) -> None:
    (tmp_path / "app.py").write_text(source)
    [flag] = [it for it in findings(tmp_path, "--to", "responses") if it["status"] == "manual"]
    assert flag["snippet"].startswith(snippet) and reason in flag["message"]
    assert f"app.py:{flag['line']}:{flag['column']}" in interlingua(
        tmp_path, "port", ".", "--to", "responses"
    )
    patch(tmp_path, "--to", "responses")
    assert f"# TODO(port): {flag['message']}" in (tmp_path / "app.py").read_text()


def test_a_call_shows_its_traps(tmp_path: Path) -> None:
    (tmp_path / "app.py").write_text(CALL.format(f"{HELLO}, temperature=0.2"))
    [call] = [it for it in findings(tmp_path, "--to", "responses") if it["subject"] == "call"]
    assert {"sampling_dropped", "refusal_signal"} <= {trap["code"] for trap in call["traps"]}
    assert call["rewrite"].startswith("c.responses.create(") and "temperature" not in call["rewrite"]


def test_ignored_files_and_other_sdks_are_left_alone(tmp_path: Path) -> None:
    (tmp_path / ".gitignore").write_text("built.py\n")
    (tmp_path / "built.py").write_text(CALL.format(HELLO))
    (tmp_path / "sms.py").write_text("twilio.messages.create(body='Ask Claude', to=number)\n")
    assert findings(tmp_path, "--to", "chat") == []


def test_a_byte_order_mark_and_line_ends_are_kept(tmp_path: Path) -> None:
    results = []
    for mark, end in (("", "\n"), ("\ufeff", "\r\n")):
        text = mark + (SAMPLES / "tool_loop.py").read_text().replace("\n", end)
        (tmp_path / "app.py").write_bytes(text.encode())
        patch(tmp_path, "--to", "responses")
        results.append((tmp_path / "app.py").read_bytes().decode())
    assert "# The clock is local to the city." in results[0]
    assert results[1] == "\ufeff" + results[0].replace("\n", "\r\n")


@pytest.mark.parametrize(("emit", "name"), [("python", "a.py"), ("typescript", "a.ts"), ("curl", "a.sh")])
def test_an_emitted_call_sends_the_translation(
    emit: str, name: str, upstream: str, stream: bool, sim: Simulator, tmp_path: Path
) -> None:
    text = 'It\'s "$HOME" `id` \\ ${x} é 😀\nJSON\n'
    schema = {"type": "object", "properties": {"a-b": {"type": "string"}}}
    request = {"model": "m", "max_tokens": 900, "stream": stream, "system": "Be brief."}
    request |= {
        "messages": [{"role": "user", "content": text}],
        "tools": [{"name": "f", "input_schema": schema}],
    }
    model = MODELS[upstream].split("/")[1]
    arguments = ["translate", "--from", "messages", "--to", upstream, "--model", model]
    (tmp_path / name).write_text(interlingua(tmp_path, *arguments, "--emit", emit, text=json.dumps(request)))
    assert run(tmp_path / name, sim).strip()
    [record] = sim.records()
    assert (record["protocol"], record["model"], record["status"]) == (upstream, model, 200)
    assert record["stream"] == stream
    # Google's Python SDK spells some members in snake case.
    sent = json.loads(record["body"].replace("parameters_json_schema", "parametersJsonSchema"))
    assert sent == json.loads(interlingua(tmp_path, *arguments, text=json.dumps(request)))
