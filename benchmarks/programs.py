"""How to start each program past its first-run screens, against the scripted server."""

import json
import shutil
from pathlib import Path

from tests.support.model import bash, call

HERE = Path(__file__).parent
# Each program's call that reads a file. Codex has no tool for that, and uses the shell.
READ_CALLS = {
    "harness-tui": lambda path: call("read", path=path),
    "deepagents": lambda path: call("read_file", file_path=path),
    "vibe": lambda path: call("read_file", path=path),
    "opencode": lambda path: call("read", filePath=path),
    "codex": lambda path: call("exec_command", cmd=f"cat {path}", login=False),
}
CAN_CHAT = (*READ_CALLS, "toad", "aider")
# The arguments for a one-shot run, and for the mode in which confined commands write to the workspace unasked.
ONE_SHOT = {"harness-tui": ["go"], "codex": ["exec", "--skip-git-repo-check", "go"]}
AUTO = {"harness-tui": ["--mode", "auto"], "codex": ["--sandbox", "workspace-write"]}
SHELL_CALLS = {
    "harness-tui": lambda command: bash(command, timeout=600),
    "codex": lambda command: call("exec_command", cmd=command, login=False, yield_time_ms=30_000),
}


def _copied(world, name):
    """The unprivileged user may not be able to read the checkout."""
    return shutil.copy(HERE / name, world.home)


def harness_tui(world, installed):
    return [installed / "harness-tui/bin/harness-tui", "."]


def floor(world, installed):
    return [installed / "harness-tui/bin/python", _copied(world, "floor.py")]


def deepagents(world, installed):
    for name, value in {"NO_UPDATE_CHECK": 1, "AUTO_UPDATE": 0, "OFFLINE": 1, "ONBOARDING": 0}.items():
        world.env[f"DEEPAGENTS_CODE_{name}"] = str(value)
    world.env |= {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": world.model.url}
    world.write(world.home / ".deepagents/.state/onboarding_complete", "1")
    world.write(
        world.home / ".deepagents/config.toml",
        '[warnings]\nsuppress = ["tavily", "ripgrep"]\n[models.providers.local]\nmodels = ["scripted"]\n'
        f'class_path = "langchain_openai:ChatOpenAI"\nbase_url = "{world.model.url}"\napi_key_env = "OPENAI_API_KEY"\n',
    )
    return [installed / "deepagents/bin/dcode", "--model", "local:scripted"]


def vibe(world, installed):
    world.write(
        world.home / ".vibe/config.toml",
        'active_model = "scripted"\nenable_update_checks = false\nenable_telemetry = false\n'
        f'[[providers]]\nname = "local"\napi_base = "{world.model.url}"\n'
        '[[models]]\nname = "scripted"\nprovider = "local"\nalias = "scripted"\n',
    )
    return [installed / "vibe/bin/vibe", "--trust", "--auto-approve"]


def toad(world, installed):
    world.write(world.home / ".config/toad/toad.json", '{"statistics": {"allow_collect": false}}')
    return [installed / "toad/bin/toad", "acp", f"{installed}/toad/bin/python {_copied(world, 'acp_agent.py')}", "."]


def aider(world, installed):
    world.env |= {"OPENAI_API_KEY": "none", "OPENAI_API_BASE": world.model.url, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    quiet = ["--no-check-update", "--no-analytics", "--no-show-model-warnings", "--no-show-release-notes", "--no-git"]
    return [installed / "aider/bin/aider", "--model", "openai/scripted", "--yes-always", *quiet]


def opencode(world, installed):
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": world.model.url}, "models": {"scripted": {}}}
    settings = {"autoupdate": False, "model": "local/scripted", "provider": {"local": provider}}
    world.write(world.home / ".config/opencode/opencode.json", json.dumps(settings))
    world.env["OPENCODE_DISABLE_MODELS_FETCH"] = "1"
    return [installed / "node/node_modules/.bin/opencode"]


def codex(world, installed):
    world.write(
        world.home / ".codex/config.toml",
        'model = "scripted"\nmodel_provider = "local"\ncheck_for_update_on_startup = false\n'
        f'[model_providers.local]\nname = "local"\nbase_url = "{world.model.url}"\n'
        f'[projects."{world.folder}"]\ntrust_level = "trusted"\n',
    )
    return [installed / "node/node_modules/.bin/codex"]


PROGRAMS = {
    f.__name__.replace("_", "-"): f for f in (harness_tui, floor, deepagents, vibe, toad, aider, opencode, codex)
}
