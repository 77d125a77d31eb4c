"""Which function answers each request."""

from collections.abc import Awaitable, Callable
from typing import Any

from harness_tui.protocol import requests
from harness_tui.session import (
    browsing,
    choices,
    history,
    mentions,
    other_calls,
    own_commands,
    restoring,
    snapshots,
    turns,
)
from harness_tui.session.state import Session

Handler = Callable[[Session, Any], Awaitable[object]]

# These need no sandbox, so they are answered while one is still starting.
AT_ONCE: dict[type[requests.Request[Any]], Handler] = {
    requests.Interrupt: turns.interrupt,
    requests.TakeBack: turns.take_back,
    requests.Answer: choices.answer,
    requests.Switch: choices.switch,
    requests.Connect: choices.connect,
    requests.ListModels: choices.list_models,
    requests.ListRules: choices.list_rules,
    requests.RemoveRule: choices.remove_rule,
    requests.ListServers: other_calls.list_servers,
    requests.Older: history.older,
    requests.ListMessages: history.list_messages,
    requests.Rename: history.rename,
}
ROUTES: dict[type[requests.Request[Any]], Handler] = AT_ONCE | {
    requests.Send: turns.send,
    requests.RunOwn: own_commands.run_own,
    requests.ListCommands: mentions.list_commands,
    requests.FindPaths: browsing.find_paths,
    requests.Snapshot: snapshots.on_demand,
    requests.ReadJob: other_calls.read_job,
    requests.Compact: turns.compact,
    requests.TerminalCommand: choices.terminal_command,
    requests.ReviewTrust: choices.review_trust,
    requests.Fork: history.fork,
    requests.RewindTalk: history.rewind,
    requests.ListFolder: browsing.list_folder,
    requests.View: browsing.view,
    requests.Search: browsing.search,
    requests.CheckOut: browsing.check_out,
    requests.CheckIn: browsing.check_in,
    requests.ListChanges: restoring.list_changes,
    requests.PlanRestore: restoring.plan,
    requests.Restore: restoring.restore,
    requests.CountUnapplied: restoring.count_unapplied,
}
