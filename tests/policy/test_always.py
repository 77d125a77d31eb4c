import pytest

from harness_tui.policy.profile import READ_ONLY
from harness_tui.protocol.data import Rule
from tests.support.model import bash
from tests.support.policy import judge_command


@pytest.mark.parametrize(
    ("first", "rules", "covered", "not_covered"),
    [
        (
            "cd x && .venv/bin/python -m pytest -q t.py 2>&1 | tail -5",
            ["pytest *"],
            [
                "pytest",
                "uv run --frozen pytest -x",
                ". venv/bin/activate && python3 -m pytest",
                "pytest | tail; echo ${PIPESTATUS[0]}",
            ],
            [
                "pytest > out",
                "pytest | sh",
                "uv run --with x pytest",
                "LD_PRELOAD=x pytest",
                "/tmp/pytest",
                "source x && pytest",
            ],
        ),
        ("source .venv/bin/activate && mypy src", ["mypy *"], ["mypy ."], ["source .venv/bin/activate"]),
        ("npm run test -- a.js", ["npm test *"], ["CI=1 npm test", "npm t"], ["npm publish", "npm run deploy"]),
        ("npx jest a", ["jest *"], ["./node_modules/.bin/jest b"], ["npx -p x jest", "npx other"]),
        ("mise run test 2>&1 | tail -30", ["mise run test *"], ["mise run test ./a"], ["mise run deploy"]),
        ("make test", ["make test"], ["make test | head"], ["make test install"]),
        (
            "python repro.py | head",
            ["python repro.py"],
            [".venv/bin/python3 repro.py 2>&1"],
            ["python repro.py --wipe"],
        ),
        (
            "DB=test python -m pytest a",
            ["DB=test python -m pytest *"],
            ["DB=test python -m pytest b"],
            ["DB=live pytest"],
        ),
        (
            "git add a && git commit -m x",
            ["git add *", "git commit *"],
            ["git commit -m \"$(cat <<'E'\ny\nE\n)\""],
            [".venv/bin/git add a", "git add $X", "git add -f .env"],
        ),
        ("python - <<E\nx\nE", ["exact:python - <<E\nx\nE"], [], ["python - <<E\ny\nE"]),
    ],
)
def test_the_offered_rule_covers_the_next_run_and_little_else(first, rules, covered, not_covered):
    assert list(judge_command(first, "ask").rules) == rules
    allowed = [Rule("allow", rule) for rule in rules]
    lines = [first, *covered, *not_covered]
    assert [line for line in lines if judge_command(line, "ask", allowed).decision == "run"] == [first, *covered]


def test_a_deny_rule_sees_through_all_that_an_allow_rule_does():
    assert judge_command("uv run python -m pytest", "all", [Rule("deny", "pytest *")]).decision == "refuse"


INQUIRIES = [
    "node -v",
    "git config user.name; git clean -nd; git log @{u}..HEAD; git stash show -p stash@{0}",
    "pip list",
    ".venv/bin/python -m pip show x | head",
    "npm ls --depth=0",
    "find . | xargs wc -l",
    'for f in *.py; do echo "$f"; grep -c x "$f"; done',
    'git ls-files | while read -r f; do wc -l "$f"; done',
    "wc -l $(git ls-files)",
]


@pytest.mark.parametrize("line", INQUIRIES)
def test_what_is_meant_to_only_read_runs_where_it_is_confined(line):
    assert (judge_command(line, "ask", confines=True).profile, judge_command(line, "ask").decision) == (
        READ_ONLY,
        "ask",
    )


@pytest.mark.parametrize(
    "line",
    [
        "pip list --outdated",
        "uv run pip list",
        "ls | xargs rm",
        "for f in *; do rm $f; done",
        "for f in *; do cat $f > all; done",
        "for f in a; do cat $HOME/$f; done",
        "for f in cat; do $f; done",
    ],
)
def test_what_may_do_more_still_asks(line):
    assert judge_command(line, "ask", confines=True).decision == "ask"


def test_a_loop_runs_unasked_unless_it_names_a_secret_or_could_pass_an_ask_rule(world, confinement):
    world.write("a.py", "x\n")
    world.write(".env", "A=1\n")
    loop = bash("for f in *.py; do grep -c x $f; done")
    plain, secret = world.results(loop, bash("for f in .env; do cat $f; done"), mode="ask")
    assert (plain, "needs approval" in secret) == ("1", True)
    world.configure('rules.ask = ["file:private"]')
    assert "needs approval" in world.results(loop, mode="ask")[0]
    world.configure('rules.deny = ["file:private"]')
    world.write("private", "x\n")
    assert world.results(bash("ls | xargs grep -c x"), mode="ask")[0].startswith("a.py:1\nprivate:0")
