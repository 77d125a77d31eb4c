"""Generated turns are undone alike in every mode, beside a person who works in the same folder.

The expected result is a twin of the folder, in which only the person has worked.
"""

import os
import random
import shlex
import subprocess
from collections import Counter

import pytest

from harness_tui.changes.snapshot import baseline_update
from harness_tui.changes.watch import touched_paths
from harness_tui.errors import HarnessError
from harness_tui.fs import disk
from harness_tui.preview import changed_files
from harness_tui.protocol import requests
from harness_tui.sandbox import read_tree
from harness_tui.tools import command_plan
from tests.support import machines
from tests.support.model import Reply, bash, call
from tests.support.world import git_state, tree

TURNS = int(os.environ.get("HARNESS_TURNS", 10))
LARGE = 300_000  # Stands in for the size past which a file is not read whole.
START = f"""mkdir -p d/e build env/lib; printf 'build\\nenv\\n' > .gitignore; touch env/pyvenv.cfg
for f in a b d/c d/e/f build/notes env/lib/x mine; do seq 9 | sed "s|^|$f |" > $f; done; seq {LARGE // 5} > build/big
git init -q -b main; git config user.name t; git config user.email t@example.com; git add -A; git commit -qm start
git branch feat; echo more >> b; git commit -qam second; echo stashed >> a; git stash -q; echo uncommitted >> d/c"""
FILES = ["a", "b", "d/c", "d/e/f", "build/notes", "build/big", "env/lib/x", "new"]
ON_FILES = ["echo @ >> {0}", "echo @ > {0}", "rm -f {0}", "mv {0} {1}", "chmod +x {0}", "sed -i 1s/$/@/ {0}"]
ON_FOLDERS = ["rm -rf d", "rm -rf build", "mv d/e build", "mkdir -p n/m; echo @ > n/m/o", f"seq @ {LARGE // 5} > large"]
IN_GIT = [
    *("git add a b", "git rm -qf b", "git mv a moved", "git commit -qm @ d", "git stash clear", "git stash push -q d"),
    *(
        "git reset -q --soft HEAD~1",
        "git checkout -q d",
        "git branch -m feat feat/x",
        "git switch -qc b@",
        "git tag t@",
    ),
]
COMMIT = "echo @ >> mine; git commit -qm 'mine @' mine"
SAVES = ["echo @ >> mine", "echo @ > essay", "echo @ > build/mine@", "echo @ >> a"]


def generate(seed):
    """Each step is who acts, and a script."""
    chance = random.Random(seed)

    def agents():
        scripts = chance.choices([*ON_FILES * 2, *ON_FOLDERS, *IN_GIT], k=chance.randint(1, 3))
        how = chance.choice(["command", "command", "script", "job"])
        return how, "; ".join(script.format(*chance.sample(FILES, 2)) for script in scripts)

    def persons():
        return "person", chance.choice([*SAVES, COMMIT])

    steps = [agents(), *(persons() if chance.random() < 0.35 else agents() for _ in range(chance.randint(1, 4)))]
    afterwards = [persons() for _ in range(chance.randint(0, 2))]
    steps += [("server", "sleep 999")] * (chance.random() < 0.4)
    numbered = [(who, script.replace("@", str(100 + at))) for at, (who, script) in enumerate([*steps, *afterwards])]
    return chance.random() < 0.3, numbered[: len(steps)], numbered[len(steps) :]


class Trial:
    def __init__(self, world):
        self.world, self.twin = world, world.root / "twin"
        for folder in (world.folder, self.twin, world.state):
            disk.erase(str(folder))
        world.folder.mkdir()
        self.sh(START, world.folder)
        self.sh(f"cp -a . {self.twin}", world.folder)
        self.touched = {"agent": set(), "person": set()}  # Paths, and "git".
        self.commits, self.last, self.jobs = [], self.look(world.folder), 0

    def sh(self, script, folder):
        dated = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "1700000000 +0000")
        return subprocess.run(["sh", "-c", script], cwd=folder, env=self.world.env | dated, capture_output=True)

    def look(self, folder):
        return tree(folder, skip=(".git",)) | {"git": git_state(folder, self.world.env)}

    def blame(self, who):
        last, self.last = self.last, self.look(self.world.folder)
        self.touched[who] |= {path for path, _ in last.items() ^ self.last.items()}

    def person(self, script):
        self.blame("agent")
        if self.sh(script, self.world.folder).returncode == 0:
            self.sh(script, self.twin)
            self.commits += [self.world.shell("git rev-parse HEAD").strip()] * ("git commit" in script)
        self.blame("person")

    def turn(self, session, steps):
        pending = list(steps)

        def act(request):
            while pending:
                who, script = pending.pop(0)
                if who == "person":
                    self.person(script)
                    continue
                self.blame("agent")
                self.jobs += who in ("job", "server")
                command = f"sh -c {shlex.quote(script)}" if who == "script" else script
                waiting = [call("job", id=self.jobs, wait=60)] * (who == "job")
                return Reply(calls=[bash(command, background=who in ("job", "server")), *waiting])
            return Reply("Done.")

        self.world.model.otherwise = act
        session.send()
        assert session.finish("yes") == "done", session.notes
        self.blame("agent")

    def outcome(self, session):
        kept_commits = [commit for commit in self.commits if self.is_on_a_branch(commit)]
        try:
            plan = session.plan("undo")
            said = session.call(requests.Restore(plan.token)).text + str([(row.path, row.note) for row in plan.files])
        except HarnessError as error:
            said = str(error)
            assert "nothing to undo" in said
        now, both = self.look(self.world.folder), self.touched["agent"] & self.touched["person"]
        assert all(map(self.is_on_a_branch, kept_commits))
        assert all(now.get(path) == self.last.get(path) for path in self.touched["person"] - self.touched["agent"])
        assert "git" in both or "Git's state cannot go back" not in said, said
        twin = self.look(self.twin)
        differing = {path for path, _ in now.items() ^ twin.items()}
        marked = {path for path in differing if path.startswith("env/")}
        assert not marked or "env/" in said, said
        for path in differing - marked:
            is_named = path in said or path == "git" or (now.get(path) or twin[path])[1] is None  # Or is a folder.
            assert both and is_named, (path, said)
        return "a real conflict" if differing - marked else "a marked folder" if marked else "exact"

    def is_on_a_branch(self, commit):
        return bool(self.world.shell(f"git branch --contains {commit}"))


@machines.on(machines.OVERLAY, machines.LANDLOCK)
@pytest.mark.parametrize("mode", ["ask", "all", "auto"])
def test_undo_is_exact_or_names_each_difference(world, machine, mode, monkeypatch, long_search):
    for module in (disk, changed_files, read_tree, baseline_update, touched_paths):
        monkeypatch.setattr(module, "MAX_FILE", LARGE)
    monkeypatch.setattr(command_plan, "_SETTLE_SECONDS", 0)
    outcomes = Counter()
    for seed in range(int(os.environ.get("HARNESS_SEED", 0)), TURNS):
        has_server, steps, afterwards = generated = generate(seed)
        trial, session = Trial(world), world.session(mode)
        try:
            trial.turn(session, [("server", "sleep 999")] * has_server)
            trial.turn(session, steps)
            for _, script in afterwards:
                trial.person(script)
            outcomes[trial.outcome(session)] += 1
        except AssertionError as error:
            error.add_note(f"Seed {seed}: {generated}")
            raise
        session.close()
    print(f"Outcomes in {mode} with {machine}: {dict(outcomes)}")
    assert outcomes["exact"] >= outcomes.total() / 2
