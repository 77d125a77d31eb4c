"""Writes to a sandbox in the one way that the program does, and makes sample files."""

import io

from PIL import Image

from harness_tui.sandbox import present, transaction
from harness_tui.sandbox.files import Change


async def put(sandbox, path, node):
    change = Change(path, await sandbox.node(path), node)
    await transaction.apply(sandbox, [change, *await present.for_other_names(sandbox, change)])


def png(width=8, height=8):
    Image.new("RGB", (width, height), "teal").save(made := io.BytesIO(), "PNG")
    return made.getvalue()
