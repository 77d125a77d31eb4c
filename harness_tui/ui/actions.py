"""The one table of actions. It feeds the keys, the footer, the palette, slash commands, help and the manual."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from textual.binding import Binding, BindingType

Scope = Literal["everywhere", "message", "chat", "tree", "viewer"]


class Action(NamedTuple):
    name: str  # Also its key in the settings.
    handler: str  # A function in `commands`.
    title: str
    keys: str = ""
    scope: Scope = "everywhere"
    hint: str = ""  # Its word in the footer.
    slash: bool = True


ACTIONS = (
    Action("interrupt", "talking.interrupt", "Interrupt the turn", "escape", slash=False),
    Action("answer", "talking.answer", "Open the waiting question, or start the plan", "ctrl+g", slash=False),
    Action("mode", "setup.mode", "Switch the approval mode", "shift+tab", hint="mode"),
    Action("next-pane", "layout.next_pane", "Go to the next pane", "tab", hint="pane", slash=False),
    Action("open", "reading.open_file", "Open a file by name", "ctrl+o", hint="open"),
    Action("search", "reading.search", "Search the project", "ctrl+f"),
    Action("palette", "setup.palette", "All actions", "ctrl+p", hint="actions", slash=False),
    Action("help", "setup.show_help", "Keys and commands", "f1", hint="help"),
    Action("quit", "sessions.quit_session", "Quit, and end the session", "ctrl+q", hint="quit"),
    Action("detach", "sessions.detach", "Leave, and keep the session running"),
    Action("suspend", "layout.suspend", "Suspend to the shell", "ctrl+z", slash=False),
    Action("tree", "layout.toggle_tree", "Show or hide the file tree", "ctrl+t"),
    Action("viewer", "layout.toggle_viewer", "Show or hide the viewer"),
    Action("zoom", "layout.zoom", "Zoom the pane, or restore it", "ctrl+l"),
    Action("diff", "undoing.diff", "Review every changed file"),
    Action("undo", "undoing.undo", "Undo the last turn's changes"),
    Action("redo", "undoing.redo", "Redo what was undone"),
    Action("rewind", "undoing.rewind", "Go back to an earlier message"),
    Action("apply", "undoing.apply", "Write a copy's changes to the original"),
    Action("snapshot", "abilities.snapshot", "Save an expiring sandbox's work now"),
    Action("jobs", "abilities.jobs", "List, read and stop background jobs"),
    Action("mcp", "abilities.servers", "Show the MCP servers"),
    Action("new", "sessions.new", "Start a new session"),
    Action("sessions", "sessions.pick", "Open or delete a session"),
    Action("fork", "sessions.fork", "Fork this session"),
    Action("rename", "sessions.rename", "Rename this session"),
    Action("export", "sessions.export", "Export this session as Markdown"),
    Action("compact", "talking.compact", "Summarise the conversation to free context"),
    Action("copy", "talking.copy_answer", "Copy the last answer"),
    Action("model", "setup.model", "Switch the model"),
    Action("effort", "setup.effort", "Set the reasoning effort"),
    Action("connect", "setup.connect", "Connect a provider or a local server"),
    Action("rules", "setup.rules", "List and remove rules"),
    Action("trust", "setup.trust", "Review this project's settings"),
    Action("theme", "setup.theme", "Choose a theme"),
    Action("history", "talking.history", "Search earlier messages", "ctrl+r", "message"),
    Action("editor", "talking.editor", "Write the message in $EDITOR", "ctrl+x", "message"),
    Action("clear", "talking.clear", "Clear the message", "ctrl+c", "message", slash=False),
    Action("unfold", "talking.unfold", "Open or fold a call or reasoning", "enter,space", "chat", "unfold", False),
    Action("open-path", "talking.open_path", "Open the path in it", "o", "chat", "open path", False),
    Action("copy-entry", "talking.copy_entry", "Copy it", "y", "chat", "copy", False),
    Action("changed", "reading.changed_only", "Show only changed files, or all", "c", "tree", "changed only"),
    Action("mention", "reading.mention", "Attach the file to the message", "at", "tree", "attach", False),
    Action("view", "reading.cycle_view", "Before/After, unified or plain", "d", "viewer", "view", False),
    Action("find", "reading.find", "Find in the file", "slash", "viewer", "find"),
    Action("next-match", "reading.next_match", "Next match", "n", "viewer", slash=False),
    Action("previous-match", "reading.previous_match", "Previous match", "N", "viewer", slash=False),
    Action("line", "reading.go_to_line", "Go to a line", "colon", "viewer"),
    Action("next-change", "reading.next_change", "Next change", "right_square_bracket", "viewer", slash=False),
    Action(
        "previous-change", "reading.previous_change", "Previous change", "left_square_bracket", "viewer", slash=False
    ),
    Action("select", "reading.select", "Start or drop a selection of lines", "v", "viewer", "select", False),
    Action("copy-lines", "reading.copy_lines", "Copy the lines", "y", "viewer", slash=False),
    Action("quote", "reading.quote", "Quote the lines in the message", "q", "viewer", "quote", False),
    Action("edit", "reading.edit", "Open the file in $EDITOR", "e", "viewer"),
)
BY_NAME = {action.name: action for action in ACTIONS}
SCOPES: dict[Scope, str] = {
    "everywhere": "Everywhere",
    "message": "In the message box",
    "chat": "In the chat",
    "tree": "In the file tree",
    "viewer": "In the viewer",
}
# These cannot be rebound: scripts rely on some, and the rest are how one types and moves.
FIXED: dict[str, tuple[tuple[str, str], ...]] = {
    "Writing": (
        ("Enter", "Send; during a turn, queue"),
        ("Ctrl+J Shift+Enter", "New line"),
        ("↑ ↓", "Take back a queued message, or walk through earlier ones"),
        ("@", "Attach a file, lines (@a.py:10-20) or an image"),
        ("/", "Commands"),
        ("!", "Run your own command and share its output"),
        ("?", "Help, when the box is empty"),
        ("PgUp PgDn", "Scroll the chat"),
    ),
    "Moving in a pane": (
        ("↑ ↓ ← → k j h l", "By a step; in the tree, → opens and ← closes"),
        ("PgUp PgDn Ctrl+U Ctrl+D", "By a page"),
        ("Home End g G", "To the top or the bottom"),
    ),
    "At a prompt": (
        ("y", "Run it, or make the change"),
        ("n Esc", "Deny"),
        ("k", "Keep exactly the previewed changes, and run nothing"),
        ("t", "Deny, and tell the model why"),
        ("e", "Edit the command, then run it"),
        ("a", "Always allow, after showing the rule"),
        ("!", "Run it in your own terminal"),
        ("v", "Peek at the code behind the prompt"),
        ("↑ ↓ Space ] [", "Scroll by a line, a page or a file"),
    ),
}
_KEY_NAMES = {
    "escape": "Esc",
    "slash": "/",
    "colon": ":",
    "at": "@",
    "right_square_bracket": "]",
    "left_square_bracket": "[",
}


def bindings(scope: Scope) -> list[BindingType]:
    return [
        Binding(action.keys, f"screen.do('{action.name}')", action.title, priority=scope != "message", id=action.name)
        for action in ACTIONS
        if action.scope == scope and action.keys
    ]


def key_label(name: str, keymap: Mapping[str, str], every: bool = False) -> str:
    keys = keymap.get(name, BY_NAME[name].keys).split(",")
    return " ".join(_KEY_NAMES.get(key, key.title() if len(key) > 1 else key) for key in (keys if every else keys[:1]))


def reference(keymap: Mapping[str, str]) -> dict[str, list[tuple[str, str, str]]]:
    """For each heading: keys, name or slash command, and what it does."""
    rebindable = {
        heading: [
            (key_label(a.name, keymap, every=True), f"/{a.name}" if a.slash else a.name, a.title)
            for a in ACTIONS
            if a.scope == scope
        ]
        for scope, heading in SCOPES.items()
    }
    return {heading: [(keys, "", title) for keys, title in rows] for heading, rows in FIXED.items()} | rebindable
