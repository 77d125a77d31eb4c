"""Turns a `--sandbox` value into a sandbox."""

import os
import tempfile
from pathlib import Path

from harness_tui.confinement.options import SandboxOptions
from harness_tui.errors import SandboxError, UsageError, explain
from harness_tui.fs import disk
from harness_tui.paths import is_address
from harness_tui.sandbox.base import BaseSandbox


def possible(spec: str, folder: str) -> tuple[str, str]:
    """The `--sandbox` value to use for this folder, and the reason if it is not the value asked for."""
    if spec != "worktree":
        return spec, ""
    from harness_tui.sandbox.worktree.checkout import obstacle

    return ("memory", why) if (why := obstacle(folder)) else (spec, "")


def create(spec: str, folder: str, options: SandboxOptions) -> BaseSandbox:
    """Does no I/O beyond finding the sandbox's class: `start` does the rest."""
    if spec == "local":
        from harness_tui.sandbox.local import LocalSandbox

        return LocalSandbox(folder, options)
    if spec == "memory":
        from harness_tui.sandbox.memory import MemorySandbox

        return MemorySandbox(folder, options)
    if spec == "worktree":
        from harness_tui.sandbox.worktree.sandbox import WorktreeSandbox

        return WorktreeSandbox(folder, options)
    if is_address(spec):
        from harness_tui.sandbox.remote.ssh import SshSandbox

        return SshSandbox(spec)
    name, _, argument = spec.partition(":")
    if name not in ("container", "k8s"):
        return _from_entry_point(name, argument, folder)
    if not argument:
        raise UsageError(f"Name an image, as in --sandbox {name}:python:3.13.")
    from harness_tui.sandbox.remote.container import ContainerSandbox
    from harness_tui.sandbox.remote.kubernetes import KubernetesSandbox

    return (ContainerSandbox if name == "container" else KubernetesSandbox)(argument, folder, options)


def _from_entry_point(name: str, argument: str, folder: str) -> BaseSandbox:
    from importlib.metadata import entry_points

    from harness_tui.sandbox.remote.plugin import PluginSandbox

    installed = entry_points(group="harness_tui.sandboxes")
    if name not in installed.names:
        known = ["local", "memory", "worktree", "ssh://HOST/PATH", "container:IMAGE", "k8s:IMAGE"]
        known += sorted(installed.names)
        raise UsageError(f"Unknown sandbox {name!r}. Use one of {', '.join(known)}.")
    try:
        made = installed[name].load()(folder, argument)
    except Exception as error:
        raise SandboxError(f"The sandbox {name} failed to start: {explain(error)}") from error
    return PluginSandbox(name, made)


def create_standalone(spec: str, folder: str) -> BaseSandbox:
    from harness_tui.sandbox.memory import MemorySandbox

    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder.")
    name = os.urandom(6).hex()
    home = Path(os.path.realpath(tempfile.gettempdir()), f"harness-tui-copy-{name}")
    sandbox = create(spec, folder, SandboxOptions(home, name, standalone=True))
    if isinstance(sandbox, MemorySandbox):
        try:
            sandbox.copy()
        except BaseException:
            disk.remove_tree(home)
            raise
    return sandbox
