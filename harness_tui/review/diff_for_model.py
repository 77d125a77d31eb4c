"""Describes changes to a model, without the files that the model may not read."""

from collections.abc import Iterator, Sequence

from harness_tui.policy.judge import judge_attachment
from harness_tui.protocol.data import FileDiff
from harness_tui.text import bounded, split_lines
from harness_tui.workspace.workspace import Workspace

_CONTEXT = 3


async def shareable(workspace: Workspace, paths: Sequence[str]) -> set[str]:
    """The paths whose changes the model may see. Also learns the secrets to blank."""
    await workspace.secrets.learn()
    rules = await workspace.file_rules()
    places = await workspace.sandbox.locate(paths)
    # A file's old lines are shown too, so it is not enough that it holds no secret now.
    return {place.named for place in places if judge_attachment(place, False, rules, is_plain=False).decision == "run"}


async def described(workspace: Workspace, files: Sequence[FileDiff], room: int) -> str:
    """The smallest files come whole, and the others share the room that is left."""
    allowed = await shareable(workspace, [file.path for file in files])
    texts = {file.path: "\n".join(_lines(file)) if file.path in allowed else "(withheld)" for file in files}
    for left, path in enumerate(sorted(texts, key=lambda path: len(texts[path])), -len(texts)):
        texts[path] = bounded(workspace.secrets.blank(texts[path]), max(room // -left, 100))
        room -= len(texts[path])
    return "\n\n".join(f"{file.mark} {file.path} {file.note}".rstrip() + f"\n{texts[file.path]}" for file in files)


def _lines(file: FileDiff) -> Iterator[str]:
    old, new, done = split_lines(file.before), split_lines(file.after), 0
    for index, (a, b, c, d) in enumerate(file.edits):
        following = file.edits[index + 1][2] if index + 1 < len(file.edits) else len(new)
        if c - _CONTEXT > done > 0:
            yield "…"
        yield from (f" {line + 1} {new[line]}" for line in range(max(c - _CONTEXT, done), c))
        yield from (f"- {line}" for line in old[a:b])
        yield from (f"+{line + 1} {new[line]}" for line in range(c, d))
        done = min(d + _CONTEXT, following)
        yield from (f" {line + 1} {new[line]}" for line in range(d, done))
