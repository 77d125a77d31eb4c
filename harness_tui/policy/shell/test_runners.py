"""Knows the programs that test, check and build a project, under the many ways of starting each."""

import re
from collections.abc import Iterator

from harness_tui.policy.shell.parser import Command
from harness_tui.policy.shell.read_only import MAX_WRAPPERS

_ENVIRONMENT = r"(?:\S*/)?(?:\.?\w*env[\w.-]*/bin|node_modules/\.bin)/"
_HARMLESS_SETTING = (
    r"(?:CI|NO_COLOR|FORCE_COLOR|NODE_ENV|RAILS_ENV|RUST_BACKTRACE|RUST_LOG|CGO_ENABLED|LANG|LC_ALL|TZ|COLUMNS"
    r"|PYTHON(?:PATH|UNBUFFERED|DONTWRITEBYTECODE|HASHSEED))=[\w.:/-]*"
)
# What may stand before a program without changing which one runs. A flag that brings in a package is not among them.
_PREFIX = re.compile(
    rf"{_HARMLESS_SETTING} "
    r"|(?:env|time|nice|timeout \d+[smh]?) "
    r"|uv run(?: (?:-q|--quiet|--frozen|--locked|--no-sync|--offline|--all-extras|--(?:extra|group) \w+))* "
    r"|(?:poetry|pdm|pipenv|hatch|rye) run "
    r"|(?:npx(?: --no-install)?|(?:npm|pnpm|yarn|bundle) exec(?: --)?|mise (?:exec|x) --) "
    r"|python[\d.]* -m "
    rf"|{_ENVIRONMENT}"
)
_SYNONYMS = {r"^python[\d.]+ ": "python ", r"^py\.test ": "pytest ", r"^(npm|pnpm|yarn) (?:run test|t) ": r"\1 test "}
_TASK = r"\w[\w:.-]*"
_USUAL_TASK = r"(?:test|lint|build|check|typecheck|format|fmt)[\w:.-]*"
# The words that go into a rule. What follows them may vary.
_RUNNER = re.compile(
    r"(?:pytest|unittest|tox|nox|coverage|mypy|pyright|ruff|flake8|pylint|black|isort|pre-commit run"
    r"|python manage\.py (?:test|check)"
    r"|jest|vitest|mocha|tape|ava|tsc|eslint|prettier|biome|node --test|playwright test"
    rf"|(?:npm|pnpm|yarn|bun) (?:test|run {_TASK})|(?:pnpm|yarn) {_USUAL_TASK}|deno (?:test|lint|check|fmt)"
    r"|cargo (?:test|check|build|clippy|fmt|nextest)|go (?:test|build|vet|fmt)|gofmt|golangci-lint"
    r"|rspec|rubocop|ctest|dotnet (?:test|build)|shellcheck"
    rf"|(?:just|task|poe|mise run) {_TASK}) "
)
# These programs take each further word as a further task, so a rule names all the tasks.
_BUILD_TOOL = re.compile(rf"(?:make|rake|mvn|gradle|\./gradlew|\./mvnw)(?: {_TASK})+ |make $")
_SCRIPT = re.compile(r"(?:python|node|ruby|bash|sh) [\w./][\w./-]* |(?:\./|\w[\w.-]*/)[\w./-]+ ")
_ACTIVATES = re.compile(rf"(?:(?:source|\.) {_ENVIRONMENT}activate |export (?:{_HARMLESS_SETTING} )+)")
_BLANK = "\0"  # Stands for a space inside a word, while words are matched as one text.


def _text(command: Command) -> str:
    words = command.assignments + [word.text for word in command.words]
    return "".join(f"{word.replace(' ', _BLANK)} " for word in words)


def _words(text: str) -> list[str]:
    return [word.replace(_BLANK, " ") for word in text.split(" ")[:-1]]


def _peeled(command: Command) -> Iterator[str]:
    text = _text(command)
    for _ in range(MAX_WRAPPERS):
        yield text
        for pattern, usual in _SYNONYMS.items():
            text = re.sub(pattern, usual, text)
        yield text
        if not (prefix := _PREFIX.match(text[:1000])):
            return
        text = text[prefix.end() :]


def plain(command: Command) -> str:
    """The command without its launchers: `.venv/bin/python -m pip list` becomes `pip list`."""
    return [*_peeled(command)][-1].strip()


def _kind(command: Command) -> re.Match[str] | None:
    text = f"{plain(command)} "
    return _RUNNER.match(text) or _BUILD_TOOL.match(text) or _SCRIPT.match(text)


def runs_project(command: Command) -> bool:
    return bool(_kind(command))


def is_known_runner(command: Command) -> bool:
    """Whether the command is a test runner, linter or build tool, for which failing is an everyday result."""
    return bool((found := _kind(command)) and found.re is not _SCRIPT)


def forms(command: Command) -> list[list[str]]:
    """The spellings under which an allow rule covers the command.

    The agent can write to an environment, so its programs pass for their names only where the rule trusts the
    project's code anyway.
    """
    return [_words(text) for text in _peeled(command)] if runs_project(command) else [_words(_text(command))]


def rule_for(command: Command) -> tuple[list[str], bool] | None:
    """The words of a rule that covers the command's next run, and whether more words may follow them."""
    if not (found := _kind(command)):
        return None
    if found.re is _SCRIPT:  # Nothing says which of a script's arguments matter.
        return None if command.document or command.inputs else (_words(found.string), False)
    return _words(found[0]), found.re is _RUNNER or found[0] != found.string


def only_activates(command: Command) -> bool:
    return bool(_ACTIVATES.fullmatch(_text(command)))
