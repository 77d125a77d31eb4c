"""Takes the logins out of a package manager's settings, and leaves them in a form that it can still read."""

import re

from harness_tui.policy.credentials import is_login, looks_random

IN_URL = re.compile(r"(?<=://)[^/\s@]*@|/t/[\w-]{20,}")  # The second is conda's form.
_HARMLESS_VALUE = re.compile(r"\s*(true|false|[\d.]{1,7}|UTF-8|(https?|file)://[^\s?]*|)\s*", re.IGNORECASE)
_XML_LOGINS = re.compile(r"<!--.*?-->|<(servers|proxies)>.*?</\1>", re.DOTALL)
_XML_PROPERTIES = re.compile(r"<properties>.*?</properties>", re.DOTALL)
_XML_PROPERTY = re.compile(r"<([\w.-]+)>((?:[^<]|<!\[CDATA\[.*?\]\]>)*)</\1>", re.DOTALL)
_GRADLES_OWN = re.compile(r"\s*(org\.gradle\.(?!project)|kotlin\.|android\.|systemProp\.javax\.net\.ssl\.trustStore=)")
_CREDENTIALS_BLOCK = re.compile(r"credentials[^{}\n]*\{[^}]*\}", re.IGNORECASE)
_QUOTED = re.compile(r""""[^"\n]*"|'[^'\n]*'""")


def without_logins(text: str, path: str) -> str:
    """The person's proxy goes too. Where people name settings freely, only those known to be harmless stay."""
    text = IN_URL.sub("", "".join(f"{line}\n" for line in text.splitlines()))
    if path.endswith(".xml"):
        return _of_maven(text)
    if path.endswith(".properties"):
        return "".join(filter(_is_harmless_property, re.findall(r"(?:.*\\\n)*.*\n", text)))
    if path.endswith((".gradle", ".kts")):
        return _of_script(text)
    lines, section = [], ""
    for line in text.splitlines(keepends=True):
        section = line if line.startswith("[") else section
        if not (is_login(section) or is_login(line.partition("=")[0].partition(": ")[0])):
            lines.append(line)
    return "".join(lines)


def _of_maven(text: str) -> str:
    def kept(found: re.Match[str]) -> str:
        return found[0] if _HARMLESS_VALUE.fullmatch(found[2]) and not is_login(found[1]) else ""

    # A comment that holds no element holds no login either.
    text = _XML_LOGINS.sub(lambda found: "" if "</" in found[0] or is_login(found[0]) else found[0], text)
    return _XML_PROPERTIES.sub(lambda found: _XML_PROPERTY.sub(kept, found[0]), text)


def _is_harmless_property(line: str) -> bool:
    name, value = re.split(r"[=:]|\Z", line, maxsplit=1)
    is_known = _GRADLES_OWN.match(line) or _HARMLESS_VALUE.fullmatch(value)
    return bool(is_known) and not is_login(line) and "proxy" not in name.lower()


def _of_script(text: str) -> str:
    def blanked(part: str) -> str:
        return _QUOTED.sub('""', part)

    lines = _CREDENTIALS_BLOCK.sub(lambda found: blanked(found[0]), text).splitlines(keepends=True)
    return "".join(blanked(line) if is_login(line) or looks_random(line) else line for line in lines)
