"""Plans a call that the person's own machine carries out for a session on the far side."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from harness_tui.policy.intents import UseService
from harness_tui.protocol.tunnel import CallOwnTool, FetchPage
from harness_tui.tools.base import Call, Plan, Result, SimplePlan

T = TypeVar("T")


def plan(
    call: Call,
    intent: UseService,
    shown: FetchPage | CallOwnTool,
    send: Callable[[], Awaitable[T | None]],
    finish: Callable[[T], Result | Plan],
) -> Plan:
    """The near side judges the call again. If it holds the call back, the person is asked."""

    async def work() -> Result | Plan:
        call.begin()
        if (reply := await send()) is not None:
            return finish(reply)
        call.not_begun()
        return SimplePlan(work, intent._replace(near_side_asks=True), shown.title, shown.subject)

    return SimplePlan(work, intent, shown.title, shown.subject)
