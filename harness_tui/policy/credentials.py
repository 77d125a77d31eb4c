"""Tells from a setting's name and value whether it is a secret, and from a file's text whether it holds one."""

import re

from harness_tui.policy.paths import is_secret

# A name with one of these words counts as a secret's, unless the word is known to be part of a longer word.
SECRET_NAME = re.compile(
    r"KEY(?!CLOAK|BOARD|WORD|SPACE|MAP)|TOKEN(?!I[SZ])|SECRET(?!ARY)|PASSW|PASSPHRASE|_PASS\b|_PWD\b|CREDENTIAL",
    re.IGNORECASE,
)
_AUTH = re.compile(r"auth(ident)?\W*$", re.IGNORECASE)
_ABOUT_A_SECRET = re.compile(
    r"(FILE|PATH|DIR|URL|URI|ENDPOINT|NAME|HEADER|TYPE|ALGORITHM|PREFIX|HASHER|BACKEND|CLASS)$"
    r"|(TTL|_MS|SECONDS|MINUTES|EXPIRY|EXPIRES|EXPIRATION|EXPIRES_IN|LIFETIME|TIMEOUT)$",
    re.IGNORECASE,
)
_NO_VALUE = re.compile(r"(true|false|\$\{?\w+\}?|\$\(.*|[.~]{0,2}/.*)?", re.IGNORECASE)
_SETTING = re.compile(r"""([\w.-]{1,80})["']?[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,]+))""")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_KEY_LINE = re.compile(r"^[A-Za-z0-9+/=]{32,}(?=\r?$)", re.MULTILINE)
_RANDOM_RUN = re.compile(r"(?=(?:[A-Za-z]*\d){2})(?=\d*[A-Za-z])[A-Za-z\d]{16}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_OFTEN_PLAIN = (".npmrc", ".pypirc", ".envrc", ".pem")
_PEM_LABEL = re.compile(r"-----BEGIN ([A-Z\d ]+)-----")


def is_login(name: str) -> bool:
    """Whether a name, such as one in a package manager's settings, suggests a credential."""
    return bool(SECRET_NAME.search(name) or _AUTH.search(name))


def looks_random(text: str) -> bool:
    return bool(_RANDOM_RUN.search(text))


def is_secret_setting(name: str, value: str) -> bool:
    if not is_login(name):
        return False
    is_random = looks_random(value) and not value.startswith("$")
    return is_random or not (_ABOUT_A_SECRET.search(name) or _NO_VALUE.fullmatch(value))


def passwords_in_urls(text: str) -> set[tuple[str, str]]:
    return {("", value) for value in _URL_PASSWORD.findall(text) if not _NO_VALUE.fullmatch(value)}


def secrets_in(text: str) -> set[tuple[str, str]]:
    """Each secret as a name and a value. The name is empty if the value has none."""
    found = passwords_in_urls(text) | {("", line) for line in _KEY_LINE.findall(text)}
    for name, *forms in _SETTING.findall(text):
        value = "".join(forms)
        if is_secret_setting(name, value) or (re.fullmatch(r"[\w+=-]{20,}", value) and looks_random(value)):
            found.add((name, value))
    return found


def may_be_plain(path: str) -> bool:
    """Whether a file is secret only by a name that files without any secret often have, such as .npmrc."""
    return path.lower().endswith(_OFTEN_PLAIN) and not is_secret(path.rpartition("/")[0] + "/file")


def is_plain(path: str, data: bytes | None) -> bool:
    """Whether a file that `may_be_plain` holds no secret. An unreadable or binary file counts as secret."""
    if data is None or b"\0" in data or not may_be_plain(path):
        return False
    text = data.decode(errors="replace")
    if path.lower().endswith(".pem"):
        labels = _PEM_LABEL.findall(text)
        return bool(labels) and all("CERTIFICATE" in label or "PUBLIC" in label for label in labels)
    return not secrets_in(text) and not re.search(r"://[^/\s@$]+@", text)
