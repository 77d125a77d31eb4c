"""Turns a file's bytes into text, and back into the same bytes."""

import codecs
from typing import NamedTuple

_CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "cp866", "koi8-r"),
    *("iso8859-1", "iso8859-2", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
)
_CERTAIN = 0.95  # What chardet gives an encoding that the file itself declares.
# The control codes of a terminal's output. To chardet, text that is dense with them is binary.
_WITHOUT_TERMINAL_CODES = bytes.maketrans(b"\a\b\x0e\x0f\x1b", b"     ")


class Encoding(NamedTuple):
    codec: str = "utf-8"
    mark: bytes = b""
    is_guess: bool = False

    def decode(self, data: bytes) -> str:
        """Stray bytes become surrogates, so that encoding restores them."""
        body = data.removeprefix(self.mark)
        try:
            return body.decode(self.codec, "surrogateescape")
        except UnicodeDecodeError:
            return body.decode(self.codec, "replace")

    @property
    def remark(self) -> str:
        return f"read as {self.codec}, which is a guess" if self.is_guess else ""


def detect(data: bytes) -> Encoding | None:
    """None means that the data is not text."""
    from chardet import EncodingEra
    from chardet.pipeline.orchestrator import _run_pipeline_core

    # This is `chardet.detect` without its guess at the language, whose tables take 25 MB and 80 ms even for ASCII.
    found, *_ = _run_pipeline_core(
        data.translate(_WITHOUT_TERMINAL_CODES),
        EncodingEra.ALL,
        max_bytes=len(data) or 1,
        include_encodings=frozenset(_CANDIDATES),
        no_match_encoding="utf-8",
    )
    # An edit encodes a file piece by piece, so it needs a codec that writes no mark of its own.
    match found.encoding:
        case None:
            return None
        case "ascii" | "utf-8":
            return Encoding()
        case "utf-8-sig":
            return Encoding("utf-8", codecs.BOM_UTF8)
        case "utf-16" | "utf-32" as name:
            codec = f"{name}-le" if data.startswith(codecs.BOM_LE) else f"{name}-be"
            return Encoding(codec, "\ufeff".encode(codec))
        case name:
            return Encoding(name, is_guess=found.confidence < _CERTAIN)


def decode(data: bytes) -> str | None:
    encoding = detect(data)
    return encoding.decode(data) if encoding else None
