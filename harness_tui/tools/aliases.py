"""Understands the names that other harnesses give to tools and arguments, since models have learned them.

An argument that is not listed stays as it is, and the tool then refuses it: it might have changed the effect.
"""

import posixpath
import re
import shlex
from typing import Any

Arguments = dict[str, Any]
_TOOLS = {
    "read": "readfile view viewfile viewimage ls list listdir listdirectory",
    "grep": "grepsearch grepfiles searchfilecontent",
    "glob": "findfiles",
    "edit": "editfile replace strreplace searchreplace",
    "write": "writefile createfile",
    "delete": "deletefile",
    "apply_patch": "applypatch",
    "bash": "shell shellcommand execcommand runshellcommand runterminalcmd execute",
    "todo": "todowrite writetodos updateplan",
    "ask": "askuser askuserquestion",
    "explore": "task agent",
    "fetch": "webfetch",
    "job": "bashoutput taskoutput killshell killbash taskstop",
}
_PATH = "file_path filePath filepath target_file absolute_path file filename"
_FOLDER = "dir_path directory target_directory"
_ARGUMENTS = {
    "read": {"path": f"{_PATH} {_FOLDER}", "offset": "start_line"},
    "grep": {
        "pattern": "query regex",
        "path": f"{_PATH} {_FOLDER}",
        "glob": "include include_pattern",
        "ignore_case": "-i ignoreCase case_insensitive",
        "head_limit": "limit max_results",
    },
    "glob": {"pattern": "glob glob_pattern", "path": _FOLDER},
    "edit": {
        "path": _PATH,
        "old_string": "old_str oldString oldText old_text",
        "new_string": "new_str newString newText new_text",
        "replace_all": "replaceAll",
    },
    "write": {"path": _PATH, "content": "contents file_text text"},
    "delete": {"path": _PATH},
    "apply_patch": {"input": "patch patchText"},
    "bash": {
        "command": "cmd",
        "background": "run_in_background is_background",
        "unconfined": "dangerouslyDisableSandbox with_escalated_permissions",
        "workdir": f"cwd {_FOLDER}",
    },
    "todo": {"items": "todos plan"},
    "explore": {"task": "prompt", "agent": "subagent_type"},
    "delegate": {"task": "prompt", "agent": "subagent_type"},
    "job": {"id": "bash_id shell_id task_id job_id", "input": "chars stdin"},
    "skill": {"name": "skill"},
}
_LABELS = ("description", "explanation", "justification", "instruction", "reason")
_WITHOUT_EFFECT = {
    "grep": ("-n", "-o"),
    "fetch": ("prompt",),
    "bash": ("yield_time_ms", "max_output_tokens", "login"),
}
_AS_USUAL: dict[str, Arguments] = {  # These values ask for what the tool does anyway.
    "read": {"mode": "slice"},
    "grep": {"offset": 0},
    "edit": {"expected_replacements": 1},
    "bash": {"sandbox_permissions": "use_default"},
}
_STATUSES = {"in_progress": "doing", "in-progress": "doing", "completed": "done", "cancelled": "done"}
_EXTENSIONS = {"python": "py", "js": "{js,jsx,mjs,cjs}", "ts": "{ts,tsx,mts,cts}", "rust": "rs", "ruby": "rb"}
_PATCH_COMMAND = re.compile(
    r"""\s*(?:cd (?P<folder>[\w./-]+|'[^']+') && )?apply_patch\s*<<\s*['"]?(?P<end>\w+)['"]?\n"""
    r"(?P<patch>.*)\n(?P=end)\s*",
    re.DOTALL,
)
_PATCH_PATH = re.compile(r"^(\*\*\* (?:\w+ File|Move to): *)(.+)", re.MULTILINE)


def tool_name(name: str) -> str:
    plain = name.removeprefix("functions.").lower().replace("_", "")
    return next((ours for ours, theirs in _TOOLS.items() if plain in theirs.split()), plain)


def translate(name: str, given: Arguments) -> tuple[str, Arguments]:
    """The tool and the arguments that a call stands for."""
    tool = tool_name(name)
    dropped = (*_LABELS, *_WITHOUT_EFFECT.get(tool, ()))
    usual = _AS_USUAL.get(tool, {}).items()
    arguments = {key: value for key, value in given.items() if key not in dropped and (key, value) not in usual}
    for ours, theirs in _ARGUMENTS.get(tool, {}).items():
        for key in theirs.split():
            if key in arguments and arguments.get(ours, arguments[key]) == arguments[key]:
                arguments[ours] = arguments.pop(key)
    match tool:
        case "read":
            if name.lower().startswith(("ls", "list")):
                arguments.setdefault("path", ".")
            _read(arguments)
        case "grep":
            _grep(arguments)
        case "todo" if isinstance(arguments.get("items"), list):
            arguments["items"] = list(map(_todo, arguments["items"]))
        case "ask":
            _ask(arguments)
        case "job" if re.search("kill|stop", name, re.IGNORECASE):
            arguments["stop"] = True
        case "job" if "block" in arguments:
            milliseconds = arguments.pop("timeout", 30_000)
            arguments["wait"] = _seconds(milliseconds) if arguments.pop("block") else 0
        case "job" if isinstance(arguments.get("wait"), bool):
            arguments["wait"] = arguments.pop("timeout", 600) if arguments["wait"] else 0
        case "bash":
            return _bash(name, arguments)
    return tool, arguments


def _seconds(milliseconds: Any) -> Any:
    return milliseconds / 1000 if isinstance(milliseconds, int | float) else milliseconds


def _read(arguments: Arguments) -> None:
    if pages := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", str(arguments.get("pages"))):
        del arguments["pages"]
        arguments |= {"offset": int(pages[1]), "end_line": int(pages[2] or pages[1])}
    match arguments:
        case {"end_line": int(last)} if isinstance(first := arguments.get("offset", 1), int):
            del arguments["end_line"]
            arguments["limit"] = last - first + 1


def _grep(arguments: Arguments) -> None:
    keys = [key for key in ("-A", "-B", "-C", "context") if str(arguments.get(key)).isdecimal()]
    if keys:
        arguments["context"] = max(int(arguments.pop(key)) for key in keys)
    if arguments.get("output_mode") in ("content", "files_with_matches", "count"):
        arguments["files_only"] = arguments.pop("output_mode") != "content"
    if isinstance(arguments.get("type"), str) and not arguments.get("glob"):
        kind = arguments.pop("type")
        arguments["glob"] = f"*.{_EXTENSIONS.get(kind, kind)}"
    if isinstance(arguments.get("case_sensitive"), bool):
        arguments["ignore_case"] = not arguments.pop("case_sensitive")
    if isinstance(arguments.get("pattern"), str) and arguments.pop("fixed_strings", False):
        arguments["pattern"] = re.escape(arguments["pattern"])


def _todo(item: Any) -> Any:
    if not isinstance(item, dict):
        return {"text": item}
    status = str(item.get("status", "pending"))
    text = next((item[key] for key in ("text", "content", "step", "description") if key in item), None)
    return {"text": text, "status": _STATUSES.get(status, status)}


def _ask(arguments: Arguments) -> None:
    match arguments:
        case {"questions": [{"question": question} as only]}:
            del arguments["questions"]
            arguments |= {"question": question, "options": only.get("options", [])}
    if isinstance(options := arguments.get("options"), list):
        arguments["options"] = [option.get("label") if isinstance(option, dict) else option for option in options]


def _bash(name: str, arguments: Arguments) -> tuple[str, Arguments]:
    if arguments.get("sandbox_permissions") == "require_escalated":
        del arguments["sandbox_permissions"]
        arguments["unconfined"] = True
    if "timeout_ms" in arguments:
        arguments["timeout"] = _seconds(arguments.pop("timeout_ms"))
    elif name == "Bash" and isinstance(timeout := arguments.get("timeout"), int | float) and timeout >= 1000:
        arguments["timeout"] = _seconds(timeout)
    folder = str(arguments.pop("workdir", ""))
    folder = "" if folder == "." else folder
    match arguments.get("command"):
        case ["bash" | "sh", "-c" | "-lc", str(script)]:
            arguments["command"] = script
        case ["apply_patch", str(patch)]:
            return _patch_in(folder, patch)
        case list(words):
            arguments["command"] = shlex.join(map(str, words))
    if not isinstance(command := arguments.get("command"), str):
        return "bash", arguments
    if heredoc := _PATCH_COMMAND.fullmatch(command):
        return _patch_in(posixpath.join(folder, (heredoc["folder"] or "").strip("'\"")), heredoc["patch"])
    if folder:
        is_list = re.search(r"[;\n]|\|\||(?<![&>])&(?![&>])", command)
        arguments["command"] = f"cd {shlex.quote(folder)} && " + (f"{{ {command}\n}}" if is_list else command)
    return "bash", arguments


def _patch_in(folder: str, patch: str) -> tuple[str, Arguments]:
    return "apply_patch", {"input": _PATCH_PATH.sub(lambda line: line[1] + posixpath.join(folder, line[2]), patch)}
