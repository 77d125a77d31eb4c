"""Tells a project's tests, and the files that decide which of them run, from its other files."""

import re

from harness_tui.policy.paths import is_cache

_TEST = re.compile(
    r"(?:^|/)(?:[Tt]ests?|specs?|__tests__|__snapshots__|__mocks__|testdata|e2e|cypress)/"
    r"|(?:^|/)(?:tests?|test[_-][^/]*|[^/]*[._-](?:test|tests|spec)|[^/]*[a-z](?:Test|Tests|Spec))\.[\w.]+$"
    r"|(?:^|/)(?:conftest\.py|pytest\.(?:ini|toml)|tox\.ini|(?:jest|vitest|playwright)\.config\.\w+|\.mocharc\.\w+)$"
)


def is_test(path: str) -> bool:
    return bool(_TEST.search(path)) and not is_cache(path)
