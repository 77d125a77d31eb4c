"""Rewrites the keys that Textual would misread: some codes of the kitty protocol, and characters that it drops."""

import re
import unicodedata
from collections.abc import Iterable

from textual import events
from textual._xterm_parser import XTermParser

REPORT_LAYOUT = "\x1b[=4;2u"  # Adds to each code the key that stands there on a US keyboard.
_CODE = re.compile(r"\x1b\[([\d:;]*)u")  # key : shifted key : US key ; modifiers : event ; text
_UNFINISHED = re.compile(r"\x1b\[[\d:;]*\Z|(?<=.)\x1b\Z", re.DOTALL)  # An Esc that comes alone is the key.
_COMMAND_BITS = 0b111110  # Alt, Ctrl, Super, Hyper and Meta.
_RELEASE = "3"
_ALT_KEYS = {"\x1b\r": "alt+enter", "\x1bd": "alt+d"}  # Without the kitty protocol, Alt is an Esc in front.
# For terminals that do not report the US key.
_RUSSIAN = dict(zip(map(ord, "йцукенгшщзфывапролдячсмить"), map(ord, "qwertyuiopasdfghjklzxcvbnm"), strict=True))


def _character(digits: str) -> str:
    code = int(digits[:8] or "0")
    return chr(code) if 0x20 <= code < 0xD800 or 0xE000 <= code < 0x110000 else ""


def _fields(text: str, separator: str) -> list[str]:
    return f"{text}{separator * 2}".split(separator)[:3]


def _rewritten(found: re.Match[str]) -> str:
    keys, state, text = _fields(found[1], ";")
    (key, _shifted, on_us_keyboard), (modifiers, event, _) = _fields(keys, ":"), _fields(state, ":")
    code, is_command = int(key[:8] or "0"), (int(modifiers[:3] or "1") - 1) & _COMMAND_BITS
    typed = "".join(map(_character, text.split(":")))
    if event == _RELEASE or code >= 0x110000:
        return ""
    if len(typed) > 1 or not code:
        return typed
    if is_command and code > 0x7F and _character(key).isalpha():
        code = int(on_us_keyboard) if _character(on_us_keyboard) else _RUSSIAN.get(code, code)
    return f"\x1b[{code};{modifiers[:3]};{ord(typed) if typed else ''}".rstrip(";") + "u"


class _TextKey(events.Key):
    @property
    def is_printable(self) -> bool:
        return True


_TextKey.handler_name = events.Key.handler_name


def with_all_text(event: events.Event) -> events.Event:
    """To Textual, a full-width space, a joiner or a letter newer than this Python is no text."""
    if not isinstance(event, events.Key) or not event.character or event.is_printable:
        return event
    if unicodedata.category(event.character[0]) == "Cc":
        return event
    text = _TextKey(event.key, event.character)
    text.time = event.time
    return text


class KeyParser(XTermParser):
    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[events.Key]:
        name = _ALT_KEYS.get(sequence)
        return [events.Key(name, None)] if name else super()._sequence_to_key_events(sequence, alt)


class KeyCodes:
    def __init__(self) -> None:
        self._held = ""

    def feed(self, text: str) -> str:
        """Holds back the start of a code until its end comes, or until it is fed nothing after a pause."""
        held = _UNFINISHED.search(self._held + text) if text else None
        text, self._held = self._held + text, held[0] if held else ""
        return _CODE.sub(_rewritten, text[: len(text) - len(self._held)])
