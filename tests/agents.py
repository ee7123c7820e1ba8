"""Real coding agents finish a scripted edit on each vendor's simulated model. `scripts/agents` runs this."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from harness import MODELS, run_gateway, run_simulator

VENDORS = {"OpenAI": "responses", "Anthropic": "messages", "Google": "generate-content"}
PROMPT = "Change the colour in paint.txt to blue."
BEFORE, AFTER = "colour = vermilion\n", "colour = blue\n"
PATCH = f"*** Begin Patch\n*** Update File: paint.txt\n@@\n-{BEFORE}+{AFTER}*** End Patch\n"
SUMMARY = "So far, paint.txt has been read."
DONE = "The paint is blue now."

Reply = dict[str, Any]


@dataclass
class Task:
    command: list[str]
    # What the model says, in order: it reads the file, edits it, and is done.
    replies: list[Reply]
    env: dict[str, str] = field(default_factory=dict)
    # Tells the task's requests from the agent's side requests, such as for a title.
    marker: str = PROMPT


def call(name: str, arguments: Any) -> Reply:
    return {"calls": [{"name": name, "arguments": arguments}]}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def codex(
    home: Path,
    url: str,
    upstream: str,
    model: str | None = None,
    compacts: bool = False,
    builtin: bool = False,
) -> Task:
    """`builtin` redirects Codex's own OpenAI provider, which tries a WebSocket and has the server compact."""
    provider = f"""
        model_provider = "interlingua"
        [model_providers.interlingua]
        name = "Interlingua"
        base_url = "{url}/v1"
        env_key = "INTERLINGUA_KEY"
        wire_api = "responses"
    """
    quiet = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\n"
    write(home / ".codex/config.toml", quiet + (f'openai_base_url = "{url}/v1"' if builtin else provider))

    def freeform(name: str, text: str) -> Reply:
        return call(name, text if upstream == "responses" else {"input": text})

    read = {"cmd": "cat paint.txt", "login": False}
    if model is None:
        sources = [f"exec_command({json.dumps(read)})", f"apply_patch({json.dumps(PATCH)})"]
        # The tool is in a namespace, which only Responses has.
        name = "exec" if upstream == "responses" else "functions__exec"
        replies = [freeform(name, f"text(await tools.{source})") for source in sources]
    elif model == "gpt-5.5":
        replies = [call("exec_command", read), freeform("apply_patch", PATCH)]
    else:
        replies = [
            call("exec_command", read),
            call("exec_command", {**read, "cmd": f"printf '{AFTER}' >paint.txt"}),
        ]
    if compacts:
        replies[0]["usage"] = {"input": 900_000, "output": 50}
        replies.insert(1, {"text": SUMMARY})
    # Codex's own sandbox is off, since the only commands that it runs are those above.
    command = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"]
    return Task(
        [*command, *(["--model", model] if model else []), PROMPT],
        replies,
        {"CODEX_API_KEY" if builtin else "INTERLINGUA_KEY": "unused"},
    )


def gemini(home: Path, url: str, upstream: str, routes: bool = False) -> Task:
    """With `routes` it is given no model, and first asks a small one which to use."""
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False},
    }
    write(home / ".gemini/settings.json", json.dumps(settings))
    edit = {"file_path": "paint.txt", "instruction": PROMPT, "old_string": "vermilion", "new_string": "blue"}
    env = {
        "GEMINI_API_KEY": "unused",
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
    replies = [call("read_file", {"file_path": "paint.txt"}), call("replace", edit)]
    model = [] if routes else ["--model", "smart"]
    return Task(["gemini", "--yolo", *model, "--prompt", PROMPT], replies, env, "old_string")


def opencode(home: Path, url: str, upstream: str, package: str = "openai-compatible") -> Task:
    provider = {
        "npm": f"@ai-sdk/{package}",
        "options": {"baseURL": f"{url}/v1", "apiKey": "unused"},
        "models": {
            "smart": {"reasoning": True, "tool_call": True, "limit": {"context": 200_000, "output": 8000}}
        },
    }
    config = {"autoupdate": False, "share": "disabled", "provider": {"interlingua": provider}}
    write(home / ".config/opencode/opencode.json", json.dumps(config))
    off = ["MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE"]
    env = {"npm_config_offline": "true", **{f"OPENCODE_DISABLE_{name}": "1" for name in off}}
    edit = {"filePath": "paint.txt", "oldString": "vermilion", "newString": "blue"}
    replies = [call("read", {"filePath": "paint.txt"}), call("edit", edit)]
    return Task(
        ["opencode", "run", "--pure", "--model", "interlingua/smart", PROMPT], replies, env, "oldString"
    )


Agent = Callable[[Path, str, str], Task]
AGENTS: dict[str, Agent] = {
    "Codex, default model": codex,
    "Codex, default model, compaction": partial(codex, compacts=True),
    "Codex, server-side compaction": partial(codex, compacts=True, builtin=True),
    "Codex, gpt-5.5 tools": partial(codex, model="gpt-5.5"),
    "Codex, route name": partial(codex, model="smart"),
    "Gemini CLI": gemini,
    "Gemini CLI, its router": partial(gemini, routes=True),
    "opencode, Chat": opencode,
    "opencode, Responses": partial(opencode, package="openai"),
    "opencode, Messages": partial(opencode, package="anthropic"),
    "opencode, generateContent": partial(opencode, package="google"),
}


def run(agent: Agent, upstream: str, home: Path) -> list[str]:
    """Runs one task, and says what went wrong."""
    file = home / "project/paint.txt"
    write(file, BEFORE)
    routes = f'[routes."*"]\ntargets = ["{MODELS[upstream]}"]'
    with run_simulator(home) as sim, run_gateway(home, sim, routes) as url:
        task = agent(home, url, upstream)
        replies = [*task.replies, {"text": DONE}]
        sim.push(*({"contains": task.marker, "reply": {"reasoning": "Next step.", **r}} for r in replies))
        env = {"HOME": str(home), "PATH": os.environ["PATH"], "PWD": str(file.parent), **task.env}
        try:
            done = subprocess.run(
                task.command, cwd=file.parent, env=env, input="", capture_output=True, text=True, timeout=180
            )
        except subprocess.TimeoutExpired:
            return ["the agent did not finish in 180 seconds"]
        records = sim.records()
    write(home / "agent.log", done.stdout + done.stderr)
    write(home / "records.json", json.dumps(records, indent=1))

    faults = [f"the vendor said {r['status']}: {r['error']}" for r in records if r["status"] != 200]
    turns = [record for record in records if task.marker in record["body"]]
    if len(turns) != len(replies):
        return [*faults, f"{len(turns)} requests reached the model instead of {len(replies)}"]
    compacts = {"text": SUMMARY} in replies
    # Compaction replaces earlier signatures, by a summary or by OpenAI's encrypted item.
    is_encrypted = compacts and '"type":"compaction"' in turns[2]["body"]
    start = 1 if is_encrypted else 2 if compacts else 0
    issued = [value for turn in turns[start:-1] for value in turn["issued"]]
    checks = {
        "the agent failed": done.returncode == 0,
        "the file was not edited": file.read_text() == AFTER,
        "the answer was not shown": DONE in done.stdout,
        "the model did not get the file's text": BEFORE.strip() in turns[1]["body"],
        "the signatures did not return": bool(issued) and turns[-1]["received"] == issued,
        "the summary did not replace the history": not compacts
        or ((is_encrypted or SUMMARY in turns[2]["body"]) and BEFORE.strip() not in turns[2]["body"]),
    }
    return faults + [fault for fault, passed in checks.items() if not passed]


def main(logs: Path, only: str = "") -> int:
    names = [name for name in AGENTS if only.lower() in name.lower()]
    if not names:
        sys.exit(f"no row is named like {only!r}; the rows are: {'; '.join(AGENTS)}")
    failures = []
    print(" " * 34 + "".join(f"{vendor:11}" for vendor in VENDORS))
    for name in names:
        print(f"{name:34}", end="", flush=True)
        for vendor, upstream in VENDORS.items():
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
                faults = run(AGENTS[name], upstream, Path(home))
                if faults:
                    kept = logs / f"{name}, {vendor}".replace(", ", "-").replace(" ", "-").lower()
                    for log in [*Path(home).glob("*.log"), *Path(home).glob("records.json")]:
                        write(kept / log.name, log.read_text())
                    failures.append(f"{name} on {vendor}: {'; '.join(faults)}. See {kept}")
            print(f"{'FAILED' if faults else 'ok':11}", end="", flush=True)
        print()
    print(*failures, sep="\n", end="\n" if failures else "")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:3]))
