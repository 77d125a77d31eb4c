"""Writes to a sandbox in the one way that the program does, and makes sample files."""

import io

from PIL import Image

from harness_tui.files import Change
from harness_tui.sandbox.transactions import transaction


async def put(sandbox, path, node):
    change = Change(path, await sandbox.node(path), node)
    await transaction.apply(sandbox, [change, *await sandbox.for_hard_links(change)])


def png(width=8, height=8):
    Image.new("RGB", (width, height), "teal").save(made := io.BytesIO(), "PNG")
    return made.getvalue()
