"""`harness-tui export`: prints a session as Markdown."""

from argparse import Namespace

from harness_tui.host.host import Host
from harness_tui.journal.export import markdown


async def run(host: Host, arguments: Namespace) -> int:
    print(markdown(host.find(arguments.id).id), end="")
    return 0
