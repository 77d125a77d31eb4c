"""What is asked across the tunnel to another machine, in either direction."""

import hashlib
import json
from typing import Any, NamedTuple, TypeVar

from harness_tui.errors import HarnessError, UsageError, explain
from harness_tui.protocol import wire
from harness_tui.protocol.data import Attachment, Card, Launch, Record, SessionRow, ToolSchema
from harness_tui.protocol.requests import Request

T = TypeVar("T")


class NeedsTerminalError(HarnessError):
    """A login or an installation has to come first, and either may ask the person something."""


class NeedsMcpError(NeedsTerminalError):
    """The project lists MCP servers, and the far side lacks the libraries for them."""


_ERRORS = {kind.__name__: kind for kind in (UsageError, NeedsMcpError, NeedsTerminalError)}

# A client asks these of the far side. Each is the first line of a stream of its own.


class FarSession(Record, frozen=True):
    started: bool
    error_log: str
    login: dict[str, str]  # For `requests.Hello`.
    launcher: tuple[str, ...]  # Runs the command that follows it with the variables of a login there.


class OpenSession(Request[FarSession], frozen=True):
    """After the reply, the stream is a connection to that session."""

    id: str
    launch: Launch


class ListSessions(Request[list[SessionRow]], frozen=True):
    pass


class FindSession(Request[SessionRow], frozen=True):
    id_prefix: str


class ListCards(Request[list[Card]], frozen=True):
    follows: bool = False  # A further reply comes after each change.


class DescribeSubcommand(Request[list[str]], frozen=True):
    """Returns the command that runs this program with those arguments in the workspace."""

    words: tuple[str, ...]


class RunSubcommand(Request[tuple[int, str, str]], frozen=True):
    """Returns its exit status, its output and its errors."""

    words: tuple[str, ...]


class Reach(Request[None], frozen=True):
    """Returns once the far side is connected. Only the near side sees this request."""

    environment: dict[str, str]


# The near side asks these for itself.


class OwnFile(NamedTuple):
    data: bytes
    is_executable: bool = False

    @property
    def digest(self) -> str:
        return hashlib.sha256(bytes([self.is_executable]) + self.data).hexdigest()[:16]


class StoreOwnFiles(Request[list[str]], frozen=True):
    """Deletes the copies that `digests` does not name, and returns the names of those that are missing or old."""

    digests: dict[str, str]
    files: dict[str, OwnFile] = {}


class DialPort(Request[None], frozen=True):
    """After the reply, the stream is a connection to that port of the far side."""

    port: int


ClientRequest = OpenSession | ListSessions | FindSession | ListCards | DescribeSubcommand | RunSubcommand
FarRequest = ClientRequest | StoreOwnFiles | DialPort

# A session on the far side may ask these of the near side, and for a model's reply. It can ask for nothing else.


class OwnServer(Record, frozen=True):
    name: str
    state: str
    problem: str = ""
    tools: dict[str, ToolSchema] = {}
    instructions: str = ""


class ListOwnServers(Request[list[OwnServer]], frozen=True):
    waits: bool = False  # For the servers that are still starting.


class WebPage(Record, frozen=True):
    text: str = ""
    redirect: str = ""


class FetchPage(Request[WebPage | None], frozen=True):
    """None comes back unless a rule of the near side allows it, or the person has approved its title and subject."""

    host: str
    url: str

    @property
    def title(self) -> str:
        return f"Fetch from {self.host}, on your own machine?"

    @property
    def subject(self) -> str:
        return self.url


class OwnToolResult(Record, frozen=True):
    text: str
    images: tuple[Attachment, ...] = ()
    is_error: bool = False
    is_unknown: bool = False  # The call may have run, and `text` says why there is no result.


class CallOwnTool(Request[OwnToolResult | None], frozen=True):
    """None comes back as for `FetchPage`."""

    server: str
    tool: str
    arguments: dict[str, Any]

    @property
    def title(self) -> str:
        return "Call this MCP tool, on your own machine?"

    @property
    def subject(self) -> str:
        return f"{self.server}.{self.tool} {json.dumps(self.arguments, indent=2, ensure_ascii=False)}"


def error_line(error: Exception) -> bytes:
    kind = next((name for name, known in _ERRORS.items() if isinstance(error, known)), "")
    return wire.encode({"error": explain(error), "kind": kind})


def reply_in(line: bytes, request: Request[T]) -> T:
    """Raises the error that the line holds in place of a reply."""
    if not line.endswith(b"\n"):
        raise HarnessError("The connection to the far machine ended. Try again.")
    if "error" in (message := wire.parse(line)):
        raise _ERRORS.get(str(message.get("kind")), HarnessError)(str(message["error"]))
    try:
        return wire.to_reply(request, message.get("reply"))
    except ValueError as error:
        raise wire.WireError(f"The far machine sent a wrong reply ({error}).") from error
