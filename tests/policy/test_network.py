"""Which hosts a rule covers, and which commands only read from a service."""

import pytest

from harness_tui.policy.hosts import Destination, judge_host
from harness_tui.protocol.data import Rule
from tests.support.policy import judge_command

ONLINE = [Rule("allow", "kind:online-read")]


@pytest.mark.parametrize(
    ("pattern", "host", "port", "covered"),
    [
        ("net:a.test", "a.test", 443, True),
        ("net:A.test", "a.test", 8080, True),
        ("net:a.test:443", "a.test", 8080, False),
        ("net:a.test", "a.test.evil.test", 443, False),
        ("net:*.a.test", "b.a.test", 443, True),
        ("net:*.a.test", "ba.test", 443, False),
        ("net:*", "10.0.0.1", 80, False),
        ("net:*", "127.0.0.1", 5432, False),
        ("net:*", "::ffff:10.0.0.1", 80, False),
        ("net:10.*", "10.0.0.1", 80, True),
        ("net:localhost:5432", "127.0.0.1", 5432, True),
        ("net:localhost:5432", "127.0.0.1", 22, False),
        ("net:[fd00::1]:80", "fd00::1", 80, True),
        ("fetch:a.test", "a.test", 443, False),
    ],
)
def test_an_allow_rule_covers_only_what_it_names(pattern, host, port, covered):
    verdict = judge_host(Destination(host, port), "auto", [Rule("allow", pattern)])
    assert verdict.decision == ("run" if covered else "ask")


def test_deny_beats_allow_and_an_ask_rule_offers_no_always():
    wanted, allow = Destination("a.test", 443), Rule("allow", "net:*")
    assert judge_host(wanted, "auto", [allow, Rule("deny", "net:a.test")]).decision == "refuse"
    asked = judge_host(wanted, "auto", [allow, Rule("ask", "net:a.test")])
    assert (asked.decision, asked.rules) == ("ask", ())


@pytest.mark.parametrize(
    "command",
    [
        *("gh pr view 12 --json title,body", "gh pr diff 3 | head -50", "gh run view 9 --log-failed | grep -i error"),
        *("gh issue list -R a/b --state open", "gh api repos/a/b/pulls --paginate -q '.[].title'", "git fetch"),
        *("gh api -X GET search/issues -f q=bug", "git fetch origin main && git log origin/main", "git ls-remote"),
    ],
)
def test_a_read_from_a_service_asks_once_for_all_of_its_kind(command):
    assert judge_command(command, "auto", confines=True).rules == ("kind:online-read",)
    assert judge_command(command, "auto", ONLINE, confines=True).decision == "run"


@pytest.mark.parametrize(
    "command",
    [
        *("gh pr merge 1", "gh pr create", "gh pr checkout 1", "gh pr view 1 --web", "gh auth token"),
        *("gh api -X POST repos/a/b/issues", "gh api repos/a/b/issues -f title=x", "gh api -XDELETE repos/a/b"),
        *("gh api -X GET x -F q=@file", "gh api x --input file", "gh api graphql", "gh api https://a.test/x"),
        *('gh api "x?q=$(cat file)"', "gh api x -H 'X-HTTP-Method-Override: DELETE'", "gh pr view -R a.test/a/b 1"),
        *("gh pr view 1 > out", "gh pr diff 1 | sh", "GH_HOST=a.test gh pr view", "gh api x --hostname a.test"),
        *("git fetch origin main:main", "git fetch http://a.test/x", "git fetch --upload-pack=x", "git push"),
        *(
            "git pull http://a.test/x",
            "git pull origin a:b",
            "git pull -s evil",
            "git -c a=b pull",
            "git pull; git push",
        ),
    ],
)
def test_the_rule_covers_none_that_writes_or_sends_a_file(command):
    assert judge_command(command, "auto", ONLINE, confines=True).decision == "ask"
