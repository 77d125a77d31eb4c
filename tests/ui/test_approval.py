import os
import threading

import pytest

from harness_tui.process import descendants
from tests.support.machines import without_confinement
from tests.support.model import Reply, call
from tests.support.sandboxes import on
from tests.support.terminal import until
from tests.support.world import tree

pytestmark = pytest.mark.usefixtures("confinement")


def asked(world, command, size=(160, 45), **arguments):
    world.model.calls("bash", command=command, **arguments)
    terminal = world.open(size=size)
    terminal.send("go")
    terminal.sees("Run this command?")
    return terminal


def shown(world, command):
    """The same in this process, for tests in which the terminal is not the point."""
    world.model.calls("bash", command=command)
    screen = world.screen()
    screen.send("go")
    screen.sees("Run this command?")
    return screen


def test_the_preview_shows_the_effect_and_denying_changes_nothing(world):
    for name in ("a.txt", "data/precious.csv", ".venv/lib"):
        world.write(name, "old text\n")
    before = tree(world.folder)
    screen = shown(world, "sed -i s/old/new/ *.txt && rm -r data && rm -rf .venv; echo PREVIEW$((1+1))")
    screen.sees("Offline preview: exit 0", "+ new text", "D data/precious.csv", "git cannot bring back", "PREVIEW2")
    assert tree(world.folder) == before
    screen.answer("n")
    screen.sees("Done.", "did not run")
    assert tree(world.folder) == before
    assert "did not run" in world.model.results[0]
    assert "PREVIEW2" not in world.model.heard


def test_a_node_modules_of_100_000_files_leaves_preview_search_and_undo_whole(world, program):
    world.write("a.txt", "old\n")
    world.write("node_modules/.package-lock.json")
    for package in range(100):
        first = world.write(f"node_modules/{package}/index.js", "old\n")
        for number in range(999):
            os.link(first, f"{first.parent}/{number}.js")
    world.model.calls("grep", pattern="old")
    screen = shown(world, "sed -i s/old/new/ a.txt")
    screen.sees("node_modules", "Offline preview: exit 0 · 1 changed")
    screen.answer("y")
    screen.sees("Done.")
    screen.loses("interrupt")
    assert world.model.results[0] == "a.txt:1:old"
    assert (world.run("undo").returncode, world.read("a.txt")) == (0, "old\n")
    assert sum(path.stat().st_size for path in world.state.rglob("*") if path.is_file()) < 1 << 20


def test_k_applies_what_was_shown_and_yes_reports_a_difference(world):
    world.model.calls("bash", command="od -N8 -An -tx8 /dev/urandom > first")
    screen = shown(world, "od -N8 -An -tx8 /dev/urandom > second")
    screen.sees("k apply the preview", "1+  ")
    previewed = screen.text
    screen.answer("k")
    screen.sees("A second", "Offline preview")
    assert world.read("first").strip() in previewed
    screen.answer("y")
    screen.sees("differed from its preview")


def test_k_shows_as_ready_only_once_a_slow_preview_takes_it(world, program):
    terminal = asked(world, "sleep 1; touch made")
    terminal.answer("k")
    terminal.sees("Done.")
    assert world.has("made")


def test_a_preview_that_fell_short_never_reads_as_harmless(world):
    world.write("a")
    world.commit()
    world.shell("git remote add origin ../missing")
    screen = shown(world, "git fetch origin && git reset --hard")
    screen.sees("INCOMPLETE", "git fetch needs the network")
    assert "no changes" not in screen.text


def test_an_answer_is_taken_while_the_preview_still_runs(world):
    screen = shown(world, "touch made; [ -e ~/real ] || sleep 99")
    (world.home / "real").touch()
    screen.sees("previewing…", "A made")
    screen.answer("y")
    screen.sees("Done.")
    assert world.has("made")


@pytest.mark.parametrize("why", ["bubblewrap is not installed", "previews are turned off"])
def test_without_a_preview_the_prediction_is_shown_with_the_reason(world, why, monkeypatch):
    if "bubblewrap" in why:
        without_confinement(world, monkeypatch)
    world.configure("previews = false" * ("off" in why))
    world.write("tracked.txt", "x")
    world.commit()
    for number in range(14):
        world.write(f"build/{number}")
    screen = shown(world, "cat <<'E' > new.py\nprint('hi')\nE\nrm -r build *.txt")
    screen.sees(
        "Prediction: 1 created, 15 deleted", "build/ (14 files, not in git", "1+ print('hi')", why, "Deletes 14 files"
    )
    screen.answer("y")
    screen.sees("Done.")
    assert world.has("new.py")
    screen.send("/mode auto")
    screen.sees("still asks for commands" if "bubblewrap" in why else "· auto ·")


@on("local", "ssh")
def test_a_prediction_names_the_ignored_files_in_a_folder_and_undo_restores_them(world, spec, program):
    world.configure("previews = false")
    for name in ("app/main.py", "app/local.db", "app/uploads/photo", "docs/drafts/uploads/plan", "docs/.git/HEAD"):
        world.write(name, "mine\n")
    world.write("app/__pycache__/main.pyc")
    world.write(".gitignore", "*.db\nuploads/\n")
    screen = shown(world, "rm -r app; mv docs/drafts notes; rm -rf docs")
    screen.sees(
        "D app/local.db",
        "D app/uploads/photo",
        "notes/uploads/plan (moved from docs/drafts/uploads/plan)",
        "git's own files",
    )
    assert "main.pyc" not in screen.text
    screen.answer("y")
    screen.sees("Done.")
    screen.loses("interrupt")
    done = world.run("undo")
    assert (done.returncode, world.read("docs/.git/HEAD")) == (0, "mine\n")
    assert {world.read(name) for name in ("app/local.db", "app/uploads/photo", "docs/drafts/uploads/plan")} == {
        "mine\n"
    }
    assert not world.has("notes")


def test_a_prediction_says_when_a_folder_holds_more_ignored_files_than_it_lists(world):
    world.configure("previews = false")
    world.write("app/main.py")
    for number in range(2001):
        world.write(f"app/node_modules/{number}")
    shown(world, "rm -r app").sees("D app/main.py", "2,002 files in app/")


def test_a_long_preview_has_a_diff_for_each_listed_file_and_hides_no_deletion_or_cache(world):
    world.write("precious")
    for number in range(230):
        world.write(f"f{number:03}", f"old {number}\n")
    screen = shown(world, "sed -i s/old/new/ f*; rm precious; mkdir __pycache__; touch __pycache__/a.pyc")
    screen.sees("230 changed, 1 deleted, apart from 1 cache file")
    screen.armed()
    screen.press("end")
    screen.sees("+ new 199")
    screen.press("home", *["pagedown"] * 5)
    screen.sees("D precious", "and 30 more files")


def test_calls_are_asked_one_by_one_and_each_key_does_its_job(world, program):
    world.write("a", "old\n")
    world.model.calls_all(
        call("edit", path="a", old_string="old", new_string="new"),
        call("bash", command="touch unwanted"),
    )
    world.model.calls_all(call("bash", command="touch wrong"), call("bash", command="touch escaped"))
    terminal = world.open()
    terminal.send("go")
    terminal.sees("Edit this file?", "- old", "+ new")
    terminal.answer("v")
    terminal.sees("Ctrl+G to answer", "1  old")
    terminal.press("ctrl+g")
    terminal.armed()
    terminal.type("yy")
    terminal.sees("A unwanted")
    terminal.paste("y")
    terminal.sees("Ctrl+G to answer")
    terminal.press("backspace")
    terminal.answer("t")
    terminal.send("use git instead")
    terminal.sees("A wrong")
    terminal.answer("e")
    terminal.press(*["backspace"] * 5, "right", "r", "i", "g", "h", "t", "enter")
    terminal.sees("A escaped")
    terminal.answer("escape")
    terminal.sees("Done.", "Ask, or type")
    assert (world.read("a"), sorted(tree(world.folder))) == ("new\n", ["a", "right"])
    assert "use git instead" in world.model.results[1]
    assert "touch right" in world.model.results[2]


def test_a_save_while_the_approval_is_open_is_never_overwritten(world):
    world.write("a", "old\n")
    world.model.calls("edit", path="a", old_string="old", new_string="new")
    screen = world.screen()
    screen.send("go")
    screen.armed()
    world.write("a", "old\nmine\n")
    screen.press("y")
    screen.sees("Done.")
    assert world.read("a") == "old\nmine\n"


def test_always_shows_its_rule_which_is_saved_listed_and_removed(world, program):
    world.write("Makefile", "test:\n\techo x >> count\n")
    world.model.calls("bash", command="CI=1 make test")
    screen = shown(world, "CI=1 make test")
    screen.answer("a")
    screen.sees("│   make test ", "trusts whatever the agent writes")
    screen.answer("p")
    screen.sees("Done.")
    assert world.read("count") == "x\nx\n"
    assert world.run("check", "CI=1 make test").stdout.startswith("run")
    screen.send("/rules")
    screen.sees("allow make test ")
    screen.press("ctrl+d")
    screen.sees("No rules.")
    assert world.run("check", "CI=1 make test").stdout.startswith("ask")


def test_typing_never_answers_an_approval(world, program):
    go_on = threading.Event()
    world.model.script.append(Reply([go_on], [call("bash", command="touch made")]))
    terminal = world.open()
    terminal.send("go")
    terminal.type("y")
    terminal.loses("Ask, or type")
    go_on.set()
    terminal.sees("Ctrl+G to answer")
    terminal.type("es, and y")
    terminal.sees(" yes, and y ")
    terminal.press("ctrl+c", *"no, wait")  # The empty box lets the prompt open.
    terminal.sees(" no, wait ", "Ctrl+G to answer")
    assert (world.has("made"), len(world.model.requests)) == (False, 1)


def test_a_long_command_scrolls_at_80_by_24_and_hides_no_character(world, program):
    body = "".join(f"line {number}\n" for number in range(200))
    terminal = asked(world, f"echo 'a\rb\x1b[2Kc\u202ed'; cat <<'E' > long\n{body}E", size=(80, 24))
    terminal.sees(r"a\rb\x1b[2Kc\u202ed", "more lines", "y run", "n deny", "Offline preview")
    terminal.press("end")
    terminal.sees("more above", "y run")


def test_a_command_that_needs_a_terminal_runs_in_the_persons_own(world, program):
    terminal = asked(world, "sudo() { read -p 'Password: ' word; echo $word > got; }; sudo ls")
    terminal.sees("! in your terminal")
    terminal.answer("!")
    until(lambda: b"Password: " in terminal.raw.partition(b"\x1b[?1049l")[2])
    terminal.send("sesame")
    terminal.sees("Press Enter to go back")
    terminal.press("enter")
    terminal.sees("Done.", "1 changed")
    assert world.read("got") == "sesame\n"


def test_auto_asks_with_the_changes_on_screen_and_applies_them_on_yes(world):
    for number in range(30):
        world.write(f"many/{number}")
    world.model.calls("bash", command="rm -r many")
    screen = world.screen("auto")
    screen.send("go")
    screen.sees("Keep what this command did?", "D many/ (30 files")
    screen.answer("y")
    screen.sees("Done.")
    assert not world.has("many")


def test_trust_shows_the_settings_and_then_applies_them(world):
    world.write(".harness/config.toml", 'mode = "edit"')
    screen = world.screen()
    screen.sees("/trust", "· ask ·")
    screen.send("/trust")
    screen.sees('mode = "edit"')
    screen.answer("y")
    screen.sees("· edit ·")


@pytest.mark.parametrize("secret", [False, True])
def test_a_preview_that_waited_for_the_model_shows_what_happened_meanwhile(world, confinement, secret, program):
    world.write("a.txt", "old\n")
    world.write("script", "cat .env 2>&1 | tr a-z A-Z; sed -i s/$/!/ a.txt")
    thinking = threading.Event()
    world.model.script.append(Reply([thinking], [call("bash", command="sh script")]))
    terminal = world.open()
    terminal.send("go")
    (session,) = until(world.session_pids)
    until(lambda: len(set(descendants(session)) - set(world.model_pids())) > 2)
    world.write("a.txt", "saved\n")
    if secret:
        world.write(".env", "plain\n")
    thinking.set()
    terminal.sees("Offline preview: exit 0", "+ saved!", "PERMISSION DENIED" if secret else "NO SUCH FILE")
    terminal.answer("k")
    terminal.sees("Done.")
    assert world.read("a.txt") == "saved!\n"
    until(lambda: set(descendants(session)) <= set(world.model_pids()))


def test_an_approval_that_was_built_ahead_of_time_takes_a_new_theme(world, program):
    terminal = world.open()
    terminal.send("hello")
    terminal.sees("Done.")
    terminal.loses("interrupt")
    terminal.send("/theme light")
    until(lambda: terminal.cell("Done.").bg == "fbfbf9")
    world.model.calls("write", path="a", content="x")
    terminal.send("go")
    terminal.armed()
    assert terminal.cell("Asks because").bg == "fbfbf9"
