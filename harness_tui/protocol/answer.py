"""Works out a turn's one answer from its replies."""

from harness_tui.protocol import events


class FinalAnswer:
    def __init__(self) -> None:
        self.text = ""
        self._is_cut = False

    def follow(self, event: events.Event) -> None:
        match event:
            case events.UserMessage():
                self.text, self._is_cut = "", False
            case events.AssistantMessage() if event.calls:
                self.text, self._is_cut = "", False
            case events.AssistantMessage() if not (event.to_reminder and self.text.strip()):
                if self._is_cut:
                    self.text += event.text
                elif event.text.strip():
                    self.text = event.text
                self._is_cut = bool(event.cut_by)
