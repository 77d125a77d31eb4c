"""Turns a file's bytes into text, and back into the same bytes."""

import codecs
import re
from typing import NamedTuple

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_DECLARED = re.compile(rb"\A(?:.*\n)?#.*?coding[:=][ \t]*([-\w.]+)")
_NOT_WESTERN = ["gbk", "cp932", "euc_kr", "big5", "cp1251"]


class Encoding(NamedTuple):
    codec: str = "utf-8"
    mark: bytes = b""

    def decode(self, data: bytes) -> str:
        """Stray bytes become surrogates, so that encoding restores them."""
        body = data.removeprefix(self.mark)
        try:
            return body.decode(self.codec, "surrogateescape")
        except UnicodeDecodeError:
            return body.decode(self.codec, "replace")


def _fits(data: bytes, codec: str) -> bool:
    try:
        # Not final, because a sample may end inside a character.
        return isinstance(codecs.getincrementaldecoder(codec)().decode(data + b"\n" if len(data) < 4096 else data), str)
    except (ValueError, LookupError, TypeError, AssertionError):
        return False


def detect(data: bytes) -> Encoding | None:
    """The encoding of a file, or of its first part. None means that it is not text."""
    for mark, codec in _MARKS:
        if data.startswith(mark):
            return Encoding(codec, mark)
    if b"\0" in (head := data[:8192]):
        for codec, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
            if high.count(0) > 0.7 * len(high) and not re.search(rb"[\0-\x08]", low):
                return Encoding(codec)
        return None
    if _fits(data, "utf-8"):
        return Encoding()
    if (declared := _DECLARED.match(data[:400])) and _fits(data, declared[1].decode()):
        return Encoding(declared[1].decode())
    return Encoding(_guess(data))


def _guess(data: bytes) -> str:
    sample = b"\n".join(line for line in data[: 1 << 22].split(b"\n") if not line.isascii())[:20_000]
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if sum(len(run) > 1 and _fits(run, "utf-8") for run in runs) * 2 >= len(runs):
        return "utf-8"
    # Accented Western letters stand alone among ASCII ones; other scripts come in runs.
    if sum(map(len, runs)) > 2 * len(runs) or max(map(len, runs)) > 3:
        from charset_normalizer import from_bytes

        if (best := from_bytes(sample, cp_isolation=_NOT_WESTERN).best()) and best.coherence > 0.1:
            return best.encoding
        for codec in ("gb2312", *([best.encoding] if best else []), "gbk"):
            if _fits(sample, codec):
                return "gbk" if codec == "gb2312" else codec
    return "cp1252" if _fits(data, "cp1252") else "latin-1"


def decode(data: bytes) -> str | None:
    encoding = detect(data)
    return encoding.decode(data) if encoding else None
