"""Decides how much the model is told of each MCP server's tools: all of a few, and only the names of many."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from harness_tui.protocol.data import ToolSchema
from harness_tui.text import bounded, count

MAX_WHOLE = 8000  # Characters of all the schemas that are sent whole.
MAX_NAMES = 1200  # Characters of the names of all other tools.
MAX_INSTRUCTIONS = 8000
MAX_FOUND = 5


class ServerOffer(NamedTuple):
    """One server's tools and instructions."""

    tools: dict[str, ToolSchema] = {}  # By the server's own name for each.
    instructions: str = ""


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def public_name(server: str, tool: str) -> str:
    """Providers take at most 64 letters, digits, dashes and underscores. The server's name gives way first."""
    own = _fitted(tool, 51)
    return f"mcp__{_fitted(server, 57 - len(own), keeps_end=True)}__{own}"


def _fitted(name: str, most: int, keeps_end: bool = False) -> str:
    """A name that has to change ends in a hash, so that it stays unlike any other."""
    if (safe := _safe(name)) == name and len(name) <= most:
        return name
    kept = safe[max(len(safe) - most + 5, 0) :] if keeps_end else safe[: most - 5]
    return f"{kept}_{hashlib.sha256(ascii(name).encode()).hexdigest()[:4]}"


def for_model(server: str, tool: ToolSchema) -> ToolSchema:
    return ToolSchema(public_name(server, tool.name), tool.description, _one_object(tool.parameters))


def _one_object(schema: dict[str, Any]) -> dict[str, Any]:
    """Anthropic and OpenAI reject a choice at a schema's root. The server still checks the arguments."""
    choices = ("anyOf", "oneOf", "allOf")
    merged = {key: value for key, value in schema.items() if key not in choices} | {"type": "object"}
    for choice in choices:
        for branch in schema.get(choice, ()):
            if isinstance(branch, dict):
                named = schema.get("$defs", {}).get(str(branch.get("$ref")).rpartition("/")[2], branch)
                merged["properties"] = named.get("properties", {}) | merged.get("properties", {})
    return merged


def announcement(tool: ToolSchema) -> str:
    arguments = json.dumps(tool.parameters, ensure_ascii=False, separators=(",", ":"))
    return f"You can call {tool.name} through the `mcp` tool. {tool.description}\nIts arguments: {arguments}"


def _size(tools: Iterable[ToolSchema]) -> int:
    return sum(len(announcement(tool)) for tool in tools)


def sent_whole(offers: Mapping[str, ServerOffer], listed: Sequence[ToolSchema] = ()) -> list[ToolSchema]:
    """The tools of as many of the smallest servers as fit beside those that are listed already."""
    room, found = MAX_WHOLE - _size(listed), []
    unlisted = ([tool for tool in offer.tools.values() if tool not in listed] for offer in offers.values())
    for size, tools in sorted(((_size(tools), tools) for tools in unlisted), key=lambda sized: sized[0]):
        room -= size
        found += tools if room >= 0 else []
    return found


def described(offers: Mapping[str, ServerOffer], listed: Sequence[ToolSchema]) -> dict[str, str]:
    """For each server, what the model must know beyond the listed tools."""
    announced, found = sent_whole(offers, listed), {}
    unsent = {
        server: [name for name, tool in offer.tools.items() if tool not in listed and tool not in announced]
        for server, offer in offers.items()
    }
    present = {tool.name for offer in offers.values() for tool in offer.tools.values()}
    missing = [tool.name for tool in listed if tool.name not in present]
    for server, offer in offers.items():
        lines = [announcement(tool) for tool in offer.tools.values() if tool in announced]
        if names := unsent[server]:
            lines.append(_catalogue(server, names, MAX_NAMES // sum(map(bool, unsent.values()))))
        if gone := [
            name for name in missing if name == public_name(server, name.split("__", 2 + server.count("__"))[-1])
        ]:
            lines.append(f"These tools are gone: {', '.join(gone)}.")
        if offer.instructions.strip():
            instructions = bounded(offer.instructions.strip(), MAX_INSTRUCTIONS)
            lines.append(f"The MCP server {server} says of its tools:\n{instructions}")
        found[server] = "\n".join(lines)
    return found


def _catalogue(server: str, names: list[str], room: int) -> str:
    fitting = sum(size <= room for size in itertools.accumulate(len(name) + 1 for name in names))
    rest = f" and {len(names) - fitting} more" if fitting < len(names) else ""
    return (
        f"The MCP server {server} has {count(len(names), 'tool')} to load with `find` of the `mcp` tool: "
        f"{' '.join(names[:fitting])}{rest}."
    )


def search(offers: Mapping[str, ServerOffer], query: str) -> str:
    """Finds tools by name, or else by the words of their names and descriptions."""
    tools = [(name, tool) for offer in offers.values() for name, tool in offer.tools.items()]
    asked, words = set(re.split(r"[\s,]+", query)), _words(query)

    def score(tool: ToolSchema) -> int:
        return 3 * len(words & _words(tool.name)) + len(words & _words(tool.description))

    best = [tool for name, tool in tools if name in asked or tool.name in asked]
    others = sorted((tool for _, tool in tools if tool not in best and score(tool)), key=score, reverse=True)
    if len(best) < len(asked):
        best += others[: max(MAX_FOUND - len(best), 0)]
    lines = [announcement(tool) for tool in best] or ["No tool matches."]
    if rest := [tool.name for tool in (others if best else [tool for _, tool in tools]) if tool not in best]:
        lines.append(bounded(f"Other tools: {' '.join(rest[:20] if best else rest)}", 10_000))
    return "\n\n".join(lines)


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}|\d+", text)} - {"mcp"}
