import json

import pytest

from harness_tui.policy.judge import judge_service
from harness_tui.policy.shell.parser import MAX_LENGTH, parse
from harness_tui.policy.shell.written_files import predict
from harness_tui.protocol.data import Rule
from tests.support.policy import judge_command

ASKS = [
    *("git status && touch made", "ls; rm a", "echo $(rm a)", "cat <(rm a)", "echo `rm a`", "ls & rm a", "ls\nrm a"),
    *("wc a > ../out", "echo x >> a", "cat <<EOF > a\nx\nEOF", "ls &> a", "ls >| a", "ls >& a", "> a", "(ls) > a"),
    *("find . -delete", "find . -exec rm {} +", "find . -fprint a", "find . -exec grep x {} + -delete"),
    *("sed -i s/a/b/ a", "sed -n 'w b' a", "sed -ni p a", "sed 's/a/b/w c' a", "sed 's/a/b/e' a", "sed 1e\\ id a"),
    *("sed -n p a --in-place", "sed --in a", "sed -f script a", "sed -e p -e 'w b' a", "sed 's/[/]/x/w c' a"),
    *("sort -o a a", "sort a -ob", "sort --compress-program=x a", "uniq a b", "uniq *", "xxd a b", "tree -o a"),
    *("awk '{print > \"a\"}' b", "awk 'BEGIN{system(\"x\")}'", "awk '{print | \"sh\"}' a", "rg --pre x y", "date -s 1"),
    *("xxd a -b", "xxd a --", "uniq a -c", "sed 'w b' -e p", "xxd -ps a b", "xxd -bc a b", "tree -Lo 1 a"),
    *("git diff --output=a", "git branch -D x", "git branch x", "git tag x", "git -c core.pager=x log", "git stash"),
    *(
        "git grep -Ox y",
        "git diff --unified --output=a",
        "git log --author --output=a",
        "git log --ext-diff",
        "git remote add a b",
        "git --exec-path=. log",
    ),
    *(
        "lsof",
        "catdoc a",
        "./ls",
        "PATH=. ls",
        "env PATH=. ls",
        "PATH=.; ls",
        "export PATH=.; ls",
        "ls() { rm a; }; ls",
    ),
    *("timeout 1 rm a", "command rm a", "xargs cat", "sudo ls", "$CMD", "cat $FILE", "cat $(echo .env)", "l? a"),
    *("printf -v PATH .; ls", "printf '%n' PATH", "echo ${x:=y}", "echo $((x=1))", "echo ${x@P}", "[[ a -eq 1 ]]"),
    *("cat <<EOF\n  $(rm a)\nEOF", "cat <<EOF\n`rm a`\nEOF", "cat <<EOF\nx\nEOF\nrm a", "cat <<EOF; rm a\nx\nEOF"),
    *("cat <<'E'\nx\n E\nE\nrm a", "cat <<E | tee a\nx\nE", "cat <<E && rm a\nx\nE", "sort 2>/dev/null -o a a"),
    *(
        "sort -\\\no a a",
        "sort {-o,a} a",
        "sort $'-o' a a",
        "echo \\ #; rm a",
        "echo a#; rm a",
        "ls\rrm a",
        "echo 'open",
    ),
    *("cd; cat a", "cd $X && cat a", "for f in a; do rm $f; done", "if ls; then rm a; fi", "! rm a", "{ rm a; }"),
]
RUNS = [
    *("cd sub && git show HEAD", "ls 2>&1", "grep -r x . 2>/dev/null | head", "nl -ba a | sed -n 1,40p"),
    *(
        "git --no-pager log --oneline -5",
        "git diff HEAD~1 -- a",
        "git branch -a",
        "git stash list",
        "git -C sub status",
    ),
    *("sed -n '/^def a/,/^def b/p' a", "sed -n '1,5p;9,+3p' a", "sed 's/[a-z]*/x/g' a", "sed -n '/a/{n;p}' a"),
    *(
        "awk 'NR>=5 && NR<=9 {print NR, $0}' a",
        "cut -d: -f1 a | sort -u | uniq -c | sort -rn",
        "head -20 a",
        "wc -l *.py",
    ),
    *("find . -name '*.py' -not -path './x/*'", "find . -name '*.py' -exec grep -l x {} \\;", "rg -n 'a$' -g '*.py'"),
    *("xxd -s 16 -l8 a", "tree -a -L 2 sub", "sed -n p a -E", "grep x a -A 5", "git log main --grep /x"),
    *("# look\nls -la", "echo $HOME", 'echo "now $(pwd)"', "LC_ALL=C sort a", "timeout 5 cat a", "cat {a,b}.txt"),
    *('grep -A 5 "a\\|b$" c', "[ -f a ] && cat a || echo none", "cat <<'E'\n$(rm a)\nE", "ls \\\n  -l", "date +%F"),
]


@pytest.mark.parametrize("command", ASKS)
def test_anything_that_may_do_more_than_read_asks_with_a_reason(command):
    verdict = judge_command(command, "ask")
    assert (verdict.decision, bool(verdict.reason)) == ("ask", True)
    assert judge_command(command, "read-only").decision == "refuse"


@pytest.mark.parametrize("command", RUNS)
def test_reading_runs_even_in_read_only(command):
    assert judge_command(command, "read-only").decision == "run"


@pytest.mark.parametrize(
    ("command", "confines", "escapes", "decision"),
    [
        ("make test", True, "", "run"),
        ("make test", False, "", "ask"),
        ("ls", True, "it asks to run unconfined", "ask"),
        ("python -m pip install x", True, "", "run"),
        ("make && git push", True, "", "ask"),
        ("timeout 5 sudo ls", True, "", "ask"),
    ],
)
def test_auto_asks_up_front_only_for_what_cannot_be_done_confined(command, confines, escapes, decision):
    assert judge_command(command, "auto", confines=confines, escapes=escapes).decision == decision


@pytest.mark.parametrize(
    ("command", "covered", "not_covered"),
    [
        ("CI=1 make test", ["make test"], ["CC=x make test", "CI=1 make deploy", "CI=1 make test; rm a"]),
        ("rm a", [], ["rm b", "rm a b"]),
        ("python -c 'print(1)'", [], ["python -c 'print(2)'"]),
        (
            "pytest -q a",
            ["pytest b | tail", "cd x && pytest"],
            ["pytest > a", "pytest $(rm a)", "X=1 pytest", "pytestx"],
        ),
        ("python -m pytest a", ["python -m pytest -x"], ["python -m pip install x"]),
    ],
)
def test_always_proposes_a_narrow_rule(command, covered, not_covered):
    rules = [Rule("allow", pattern) for pattern in judge_command(command, "ask").rules]
    assert {judge_command(line, "ask", rules).decision for line in [command, *covered]} == {"run"}
    assert {judge_command(line, "ask", rules).decision for line in not_covered} == {"ask"}
    assert judge_command(command, "read-only", rules).decision == "refuse"


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "ls; X=1 git push -f",
        "sudo /usr/bin/git push",
        "sh -c 'git push'",
        "echo $(git push)",
        "git -C a push",
        "git --no-pager --git-dir .git -c a=b push",
        "env -u PAGER git push",
        "sudo --user root git push",
        "xargs -a branches git push",
        "bash -ce -- 'git push'",
        "bash <<'E'\ngit push\nE",
        "find . -exec true \\; -exec sh -c 'git push' \\;",
    ],
)
def test_a_deny_rule_holds_through_wrappers_in_all_mode(command):
    rules = [Rule("deny", "git push *"), Rule("allow", "*")]
    assert judge_command(command, "all", rules).decision == "refuse"


@pytest.mark.parametrize(
    ("pattern", "covered", "other"),
    [
        ("git push*", "git push origin", "git pull"),
        ("git push:*", "ls && git push", "git pull"),
        ("git * --force*", "git push a --force-with-lease", "git push a"),
        ("rm *.txt", "rm -f a.txt", "rm a.py && cat b.txt"),
        ("curl * | sh", "curl localhost | sh", "curl localhost"),
    ],
)
def test_a_star_stands_for_any_text_in_a_deny_rule_but_not_in_an_allow_rule(pattern, covered, other):
    decisions = [judge_command(line, "all", [Rule("deny", pattern)]).decision for line in (covered, other)]
    assert decisions == ["refuse", "run"]
    assert judge_command(covered, "ask", [Rule("allow", pattern)]).decision == "ask"


@pytest.mark.parametrize(
    ("kind", "pattern", "name", "other"),
    [("fetch", "LocalHost", "localhost:8080", "localhost.example"), ("mcp", "github", "github.merge", "github2.merge")],
)
def test_a_deny_rule_covers_each_port_of_a_host_and_each_tool_of_a_server(kind, pattern, name, other):
    rules = [Rule("deny", f"{kind}:{pattern}")]
    assert [judge_service(kind, n, "all", rules).decision for n in (name, other)] == ["refuse", "run"]
    assert judge_service(kind, name, "ask", [Rule("allow", f"{kind}:{pattern}")]).decision == "ask"


def test_a_deny_rule_cannot_be_passed_by_going_over_a_limit():
    assert judge_command("git push" + " && ls" * 300, "all", [Rule("deny", "git push *")]).decision == "ask"


def test_an_ask_rule_stops_a_reading_command():
    assert judge_command("git log", "all", [Rule("ask", "git *")]).decision == "ask"


@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("cd a && sed -i -e s/x/y/ b c", ["a/b", "a/c"]),
        ("cat <<'E' > a\nx\nE\nrm -rf b", ["a", "b"]),
        ("ls | tee -a a >/dev/null", ["a"]),
        ("sudo mv a b; cp -t d c; mkdir -p e; touch f", ["b", "d", "e", "f"]),
        ("patch -p1 <<'E'\n--- a/x\n+++ b/x\nE", ["x"]),
        ("git checkout -- a", ["a"]),
    ],
)
def test_prediction_names_the_written_paths(command, written):
    assert [write.target.text for write in predict(parse(command))] == written


@pytest.mark.parametrize(
    "command",
    [
        "(" * 5000 + "ls" + ")" * 5000,
        "echo " + "$(echo " * 2000 + ")" * 2000,
        "x" * (MAX_LENGTH + 1),
        "env " * 5000 + "ls",
    ],
    ids=["subshells", "substitutions", "length", "wrappers"],
)
def test_a_command_past_a_limit_needs_approval(command):
    assert judge_command(command, "ask").decision == "ask"


def check(world, *commands, mode="ask"):
    lines = "".join(json.dumps({"command": command}) + "\n" for command in commands)
    answers = world.run("check", "--json", "--mode", mode, stdin=lines).stdout.splitlines()
    return {command: json.loads(answer)["verdict"] for command, answer in zip(commands, answers, strict=True)}


def test_paths_are_resolved_before_a_reading_command_runs(world, program):
    for name in (".env", ".env.example", "sub/deep/a", "a", "../project-2/a", "flags/-ob"):
        world.write(name, "x")
    world.shell("ln -s ../project-2 out; ln -s .env innocent; ln -s sub/deep down")
    asks = ["grep KEY .env", "cat .e*", "cat ~/.ssh/id_ed25519", "cat ../other/a", "cat ../project-2/a", "cat out/a"]
    asks += ["cat innocent", "cat < .env", "cd .. && ls", "cd nowhere; cat ../a", "grep -f .env a", "grep -R x ."]
    asks += ["git show HEAD:.env", "cd flags && sort *", "cd down/../.. && ls", "cat .{env,x}", "cat '.'e\\nv", "ls /"]
    asks += ["head a -n .env", "awk 1 a -F ../x"]
    runs = [
        "grep -r x . --exclude=*.pem",
        "cat .env.example",
        "cd sub && cat ../a",
        "grep -r x .",
        f"cat {world.folder}/a",
        "cat down/a",
        "ls .",
    ]
    assert check(world, *asks, *runs) == dict.fromkeys(asks, "ask") | dict.fromkeys(runs, "run")
    assert set(check(world, *asks, mode="read-only").values()) == {"refuse"}
    assert set(check(world, *asks, mode="all").values()) == {"run"}


def test_auto_still_asks_for_secrets_outside_paths_and_protected_files(world, confinement, program):
    asks = ["cp .env copy", "echo x > ~/x", "echo x > .git/hooks/pre-commit", "rm -r ~/x", "mv .envrc a"]
    assert check(world, *asks, "echo x > a", mode="auto") == dict.fromkeys(asks, "ask") | {"echo x > a": "run"}


@pytest.mark.parametrize("setting", ["core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.clean"])
def test_git_asks_where_the_repository_names_a_program(world, setting, program):
    world.shell(f"git init -q . && git config {setting} 'touch ran'")
    assert check(world, "git status") == {"git status": "ask"}
    assert not world.has("ran")


def test_check_explains_and_survives_a_bad_line(world, program):
    assert world.run("check", "rm a").stdout == "ask: rm deletes files\n"
    done = world.run("check", "--json", stdin='nonsense\n{"command": "ls"}\n')
    assert [json.loads(line)["verdict"] for line in done.stdout.splitlines()] == ["refuse", "run"]
    assert done.returncode == 2
