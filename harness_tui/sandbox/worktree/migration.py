"""Brings a task of format 1, which was a linked work tree of the person's repository, to format 2. This blocks."""

import contextlib
import os
from pathlib import Path

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.files import node_of, same
from harness_tui.fs import disk
from harness_tui.git import discovery, work_tree
from harness_tui.protocol.data import Version
from harness_tui.sandbox.origin import Copied
from harness_tui.sandbox.worktree import checkout, merge_base, repository


def migrate(mounts: TaskMounts, origin: merge_base.WorktreeOrigin, workspace: str) -> None:
    """Can run again after a crash at any point."""
    saved, tree, made = origin.saved, mounts.tree, f"{mounts.tree}.git"
    if os.path.isfile(f"{tree}/.git"):
        own = f"{saved.common}/worktrees/{os.path.basename(os.fsdecode(Path(tree, '.git').read_bytes()).strip())}"
        Path(tree, ".git").write_bytes(os.fsencode(f"gitdir: {own}\n"))
        disk.remove_tree(made)
        repository.copy(discovery.GitFolders(tree, own, saved.common), made, f"{mounts.history}/1")
        repository.make_own(made, tree, *work_tree.head_of(tree))
        os.unlink(f"{tree}/.git")
    if os.path.isdir(made):
        os.rename(made, f"{tree}/.git")
        repository.add_conditional_settings(saved.root, tree)
    for pointer in Path(saved.common).glob("worktrees/*/gitdir"):
        if os.path.realpath(pointer.parent / os.fsdecode(pointer.read_bytes()).strip()) == f"{tree}/.git":
            disk.remove_tree(pointer.parent)
    with contextlib.suppress(OSError):
        os.rmdir(f"{saved.common}/worktrees")
    _complete_record(origin, workspace)
    tip = work_tree.head_of(tree)[1]
    saved.repositories, saved.published, saved.shown, saved.format = {"": saved.commit}, tip, tip, merge_base.FORMAT
    saved.tips = [commit for name, commit in work_tree.branches(saved.root).items() if name != saved.branch]
    origin.save_own()


def _complete_record(origin: merge_base.WorktreeOrigin, workspace: str) -> None:
    """Format 1 recorded only what differed from the commit, and the files that both sides had since compared."""
    saved, committed = origin.saved, checkout.committed(workspace, origin.saved.commit)
    absent = set(saved.absent)
    for path, digest in saved.around.items():
        name = origin.workspace_path(path)
        if found := digest and (disk.lstat(f"{saved.root}/{path}") or committed.get(name)):
            origin.record[name] = Copied(Version(found.kind, found.mode, digest))
        else:
            absent.add(name)
    saved.inherited = {path: [None] for path in absent}
    for path, known in origin.record.items():
        if known.version.kind != "folder" and not same(node_of(known.version), committed.get(path)):
            saved.inherited[path] = [known.version]
    for path in committed.keys() - origin.record.keys() - absent:
        origin.remember(path, committed[path])
    origin.save()
