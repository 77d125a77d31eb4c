"""Two sandboxes for harness-tui: one written from the five members, and one from pydantic-ai."""

import asyncio
import subprocess
from pathlib import Path


class ExampleSandbox:
    """For `--sandbox example:ARG`, this is called with the workspace's path and ARG."""

    type = "example"

    def __init__(self, folder, argument):
        self.working_directory = argument or folder

    async def read_file(self, path):
        return Path(self.working_directory, path).read_text()

    async def exec(self, command):
        process = await asyncio.create_subprocess_shell(
            command,
            cwd=self.working_directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        return {"stdout": output.decode(errors="replace"), "exit_code": process.returncode}

    async def stop(self):
        pass


def hosted(folder, argument):
    """Any pydantic-ai workspace that runs commands can be returned in place of this one."""
    from pydantic_ai.workspaces import LocalWorkspaceBackend

    return LocalWorkspaceBackend(argument or folder)
