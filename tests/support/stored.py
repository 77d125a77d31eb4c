"""Writes the log of a long session, which would take minutes to have for real."""

from msgspec.structs import replace

from harness_tui.protocol import events, wire
from harness_tui.protocol.data import Launch, Part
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
