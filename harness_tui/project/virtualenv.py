"""Has commands use a project's Python environment without being asked to."""

import re
import shlex

from harness_tui.policy.shell import tables
from harness_tui.policy.shell.parser import Command, parse

FOLDERS = (".venv", "venv")
# The shell decides, since a sandbox may show commands an environment that its files lack.
FIND = f'for _env in {" ".join(FOLDERS)} ""; do [ -f "$_env/pyvenv.cfg" ] && [ -x "$_env/bin/python" ] && break; done'
_FOR_PYTHON = (
    r"pip[\d.]*|py\.test|mypy|pyright|ruff|black|isort|flake8|pylint|coverage|pre-commit|ipython|jupyter|django-admin"
    r"|flask|uvicorn|gunicorn|celery|alembic|sphinx-build|mkdocs|poetry|streamlit|fastapi|scrapy|dbt|which|type|command"
)
_USES_PROJECT = re.compile("|".join([tables.RUNS_CODE, _FOR_PYTHON, *tables.SHELLS]))
_SAY_IF_PASSED_OVER = (
    '[ -f "$_env/bin/$_name" ] && command -v "$_name" >/dev/null && '
    """echo "[This is the system's $_name. For the project's, run $_env/bin/$_name.]" >&2"""
)
_WRAPPERS = ("env", "timeout", "time", "nice", "nohup", "xargs", "exec", "stdbuf", "find")


def is_used_by(program: str) -> bool:
    return bool(_USES_PROJECT.fullmatch(program))


def activated(command: str) -> str:
    """The agent can write to the environment, so its programs come first only where the project's code runs anyway.

    Otherwise a file there could pose as the `git` or `docker` that the person approved.
    """
    names = dict.fromkeys(name for one in parse(command).commands for name in _programs(one))
    if any(map(is_used_by, names)):
        path = 'PATH="$VIRTUAL_ENV/bin:$PATH"'
    else:
        plain = " ".join(name for name in names if re.fullmatch(r"\w[\w.-]*", name))
        path = f'for _name in {plain}; do {_SAY_IF_PASSED_OVER}; done; PATH="$PATH:$VIRTUAL_ENV/bin"'
    export = f'[ -z "$_env" ] || {{ export VIRTUAL_ENV="$PWD/$_env"; {path}; }}'
    return f"{FIND}; {export}; unset _env _name; eval {shlex.quote(command)}"


def _programs(command: Command) -> list[str]:
    return [word.text for word in command.words] if command.name in _WRAPPERS else [command.name]
