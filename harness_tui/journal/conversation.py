"""The model's side of a session, which a rewind takes back as a whole."""

import itertools

from harness_tui.protocol import events
from harness_tui.protocol.data import FileChange, Todo


class Conversation:
    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._events: list[events.Recorded] = []
        self.system_prompt: events.SystemPrompt | None = None
        self._news: dict[str, events.Notice] = {}  # By topic, the latest note that no summary has replaced.
        self.chat: list[events.ChatEvent] = []
        self.todos: tuple[Todo, ...] = ()
        self.seen: dict[str, str] = {}  # The digest of each file as the model last knew it.
        self._unread: dict[tuple[str, str], int] = {}  # By path and digest, the first line that the model has not read.
        self.outdated: dict[str, str] = {}  # The digest of each file when this process last said that it had changed.
        self.instructed: set[str] = set()  # The folders and rules whose instructions this process has sent.

    def follow(self, event: events.Recorded) -> None:
        if isinstance(event, events.Rewound):
            self._rewind(event.to)
            return
        self._events.append(event)
        if isinstance(event, events.ChatEvent):
            self.chat.append(event)
        match event:
            case events.SystemPrompt():
                self.system_prompt, self._news = event, {}
            case events.Notice() if event.topic:
                self._news[event.topic] = event
            case events.TodosSet():
                self.todos = event.todos
            case events.CallEnded():
                self.seen.update(filter(None, (event.saw, *event.printed)))
            case events.UserMessage():
                self.seen.update(attachment.saw for attachment in event.attachments if attachment.saw)
            case events.Changed():
                for change in event.files:
                    self._changed(change, event)
            case events.Restored():
                for change in event.files:
                    self.seen.pop(change.path, None)
            case events.CopyRemoved():
                self.seen.clear()
            case events.Compacted():
                self.instructed.clear()
                if event.summary:
                    self._news = {topic: note for topic, note in self._news.items() if note.seq >= event.upto}

    @property
    def told(self) -> dict[str, str]:
        """By topic, the latest text that the model can read."""
        news = {topic: note.text for topic, note in self._news.items()}
        return (self.system_prompt.facts if self.system_prompt else {}) | news

    def unheard(self) -> list[events.Notice]:
        """The notes for the model that came after the request for its latest reply."""
        latest = next((event for event in reversed(self.chat) if isinstance(event, events.AssistantMessage)), None)
        later = itertools.takewhile(lambda event: not latest or event.seq > latest.heard, reversed(self.chat))
        return [event for event in later if isinstance(event, events.Notice) and event.for_model]

    def read_on(self, version: tuple[str, str], first: int, next_line: int) -> bool:
        """Notes a read, and says whether the model has now read the whole file. At a file's end, `next_line` is 0."""
        if first > (unread := self._unread.get(version, 1)):
            return False
        self._unread[version] = max(unread, next_line)
        return not next_line

    def _changed(self, change: FileChange, event: events.Changed) -> None:
        known = self.seen.pop(change.path, None)
        # Changing a part of a file does not show the model the rest, nor what the person saved meanwhile.
        is_known = known == change.before.digest and not event.by_snapshot if change.before else not change.moved_from
        if change.after and (digest := change.after.digest if is_known and not event.is_unseen else known):
            self.seen[change.path] = digest

    def _rewind(self, seq: int) -> None:
        earlier = [event for event in self._events if event.seq < seq]
        self._forget()
        for event in earlier:
            self.follow(event)
