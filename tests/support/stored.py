"""Writes the log of a long session, which would take minutes to have for real."""

import base64
import json
import os
import sqlite3
from pathlib import Path

from msgspec.structs import replace

from harness_tui.paths import workspace_state
from harness_tui.protocol import events, wire
from harness_tui.protocol.data import Launch, Part
from harness_tui.store import log
from harness_tui.store.catalog import Summary


def long_session(world, messages):
    session_id = f"long-{messages}-{world.model.url.split(':')[2][:-3]}"
    recorded = [events.Opened(1, "host", Launch(str(world.folder), "local"))]
    for number in range(messages // 2):
        answer = f"This is **answer {number}** with `code` and a list:\n\n- one\n- two\n\nThe end of answer {number}."
        recorded += [
            events.UserMessage(f"question {number}"),
            events.AssistantMessage((Part("text", answer),)),
            events.TurnEnded("done"),
        ]
    folder, summary = world.state / "sessions" / session_id, Summary(session_id)
    folder.mkdir(parents=True)
    with (folder / "log.jsonl").open("wb") as file:
        for seq, event in enumerate(recorded, 1):
            file.write(wire.encode(replace(event, seq=seq, time=1.0)))
            summary.follow(event)
    (folder / "summary.json").write_bytes(wire.encode(summary))
    return session_id


SAMPLES = Path(__file__).parents[1] / "store"
_AS_OF_TODAY = {
    "731d4fd": "UPDATE blobs SET expires = strftime('%s') + 30 * 86400",
    "9a3172b": "UPDATE entries SET time = time + strftime('%s') - (SELECT max(time) FROM entries)",
}


def install(world, name, release="9a3172b"):
    """Puts a project and a state folder in place as that release left them. Returns the id of its session."""
    text = (
        (SAMPLES / f"release-{release}/{name}.json")
        .read_text()
        .replace("{root}", str(world.root))
        .replace("{url}", world.model.url)
    )
    for path, stored in json.loads(text.replace("{workspace}", workspace_state(str(world.folder)).name)).items():
        (path := world.root / path).parent.mkdir(parents=True, exist_ok=True)
        match stored:
            case {"lines": lines}:
                path.write_text("".join(lines))
            case {"base64": data}:
                path.write_bytes(base64.b64decode(data))
            case {"link": target}:
                path.symlink_to(target)
            case {"zeros": size, "modified": modified}:
                os.truncate(world.write(path), size)
                os.utime(path, ns=(modified, modified))
            case {"sql": statements}:
                with sqlite3.connect(path) as db:
                    db.executescript("\n".join(statements))
                    db.execute(_AS_OF_TODAY[release])
            case _:
                path.mkdir(exist_ok=True)
    (session,) = world.sessions()
    assert log.read(world.state / "sessions" / session["id"] / "log.jsonl")[1] == []
    return session["id"]
