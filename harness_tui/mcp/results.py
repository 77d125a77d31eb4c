"""Turns the result of an MCP tool into text and images, and names any part that is left out."""

import base64
import contextlib
import json
from typing import Any, NamedTuple

import mcp_types

from harness_tui.encoding import decode
from harness_tui.errors import ToolError
from harness_tui.formats import images
from harness_tui.protocol.data import Attachment

MAX_IMAGES = 8


class McpResult(NamedTuple):
    text: str
    images: tuple[Attachment, ...]
    is_error: bool


def read(result: mcp_types.CallToolResult) -> McpResult:
    """Can take seconds, because images are decoded."""
    lines, found = [], list[Attachment]()
    for block in result.content:
        match block:
            case mcp_types.TextContent():
                lines.append(block.text)
            case mcp_types.ImageContent():
                lines.append(_binary(f"Image {len(found) + 1}", block.data, block.mime_type, found))
            case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents() as resource):
                lines.append(f"{resource.uri}:\n{resource.text}")
            case mcp_types.EmbeddedResource(resource=mcp_types.BlobResourceContents() as resource):
                lines.append(_binary(str(resource.uri), resource.blob, resource.mime_type, found))
            case mcp_types.ResourceLink():
                lines.append(f"A link to {block.name}: {block.uri} {block.description or ''}".rstrip())
            case _:
                lines.append(f"[A part of type {block.type} cannot be passed on.]")
    if result.structured_content is not None and not _is_repeat(result.structured_content, lines):
        lines.append(json.dumps(result.structured_content, ensure_ascii=False))
    return McpResult("\n".join(lines) or "(no output)", tuple(found), bool(result.is_error))


def _binary(name: str, encoded: str, media_type: str | None, found: list[Attachment]) -> str:
    """Adds an image to `found`, and returns the line that stands for it."""
    if len(found) == MAX_IMAGES:
        return f"[{name} was left out: a result holds at most {MAX_IMAGES} images.]"
    try:
        data = base64.b64decode(encoded)
        image = images.attachment(name, data)
    except (ValueError, ToolError) as error:
        return f"[{name} was left out: {error}]"
    if image:
        found.append(image[0])
        return image[1]
    if media_type == "image/png" and data.startswith(b"\x89PNG") and len(data) <= images.MAX_BYTES:
        # Pillow refuses a PNG with a wrong checksum on its colour profile, which other readers ignore.
        found.append(Attachment(name, encoded, media_type))
        return f"{name} is an image."
    text = decode(data)
    return f"[{name} is {media_type or 'binary'}, which cannot be passed on.]" if text is None else f"{name}:\n{text}"


def _is_repeat(structured: Any, lines: list[str]) -> bool:
    """Most servers repeat the structured result as text, and some wrap it in an object with one key."""
    values: list[Any] = [*lines, lines]
    for line in lines:
        with contextlib.suppress(ValueError, RecursionError):
            values.append(json.loads(line))
    is_wrapper = isinstance(structured, dict) and len(structured) == 1 and structured.keys() <= {"result", "content"}
    return structured in values or (is_wrapper and next(iter(structured.values())) in values)
