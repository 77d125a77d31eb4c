"""`--attempts`: runs several tasks on one prompt without a screen, and prints their ranking."""

import asyncio
import json
import signal
from collections.abc import Sequence

from harness_tui.clients.oneshot import DONE, FAILED, INTERRUPTED, JSON_VERSION, OneShot
from harness_tui.clients.terminal import progress
from harness_tui.host.host import Host
from harness_tui.protocol import attempts
from harness_tui.protocol.data import Approval, Evidence, Launch
from harness_tui.text import visible


class _AttemptRun(OneShot):
    """Its own events stay out of stdout, and its progress has its number in front."""

    def __init__(self, host: Host, launch: Launch, terminal: asyncio.Lock) -> None:
        super().__init__(host, host.open(None, launch), as_json=False, fresh=False)
        self.number, self._terminal = launch.attempt.number if launch.attempt else 0, terminal

    def _say(self, text: str) -> None:
        progress(f"[{self.number}] {text}")

    async def _ask(self, approval: Approval) -> None:
        async with self._terminal:
            await super()._ask(approval)


async def run(host: Host, launches: Sequence[Launch], prompt: str, as_json: bool) -> int:
    def emit(kind: str, **fields: object) -> None:
        if as_json:
            print(json.dumps({"type": kind, **fields}), flush=True)

    def interrupt() -> None:
        for one in runs:
            one.interrupt()

    terminal = asyncio.Lock()
    runs = [_AttemptRun(host, launch, terminal) for launch in launches]
    emit(
        "start", version=JSON_VERSION, session=runs[0].session_id, sandbox=launches[0].sandbox, model=launches[0].model
    )
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupt)
    codes = dict(zip(runs, await asyncio.gather(*(one.work(prompt) for one in runs)), strict=True))
    runs.sort(key=lambda one: attempts.order(one.status.evidence))
    for rank, one in enumerate(runs, 1):
        evidence, status = one.status.evidence, one.status
        passed, lines, tests = (found := evidence or Evidence(False)).passed, found.lines, found.changed_tests
        facts = {"model": status.model, "lines": lines, "changed_tests": tests, "cost": status.cost}
        emit("attempt", session=one.session_id, passed=passed, rank=rank, **facts)
        if not as_json:
            outcome = attempts.described(evidence) if evidence else "did not finish"
            print(visible(f"{rank}. {one.session_id}  attempt {one.number}, {status.model}: {outcome}"), flush=True)
    best = runs[0].status.evidence or Evidence(False)
    has_won = best.has_finished and best.passed is not False
    code = max(set(codes.values()) & {INTERRUPTED, 2}, default=DONE if has_won else FAILED)
    if host.has_copy(runs[0].session_id):
        progress(f"Nothing has landed. `harness-tui apply {runs[0].session_id}` lands the first, and ends the others.")
    emit("end", exit_code=code, answer=runs[0].answer, cost=sum(one.status.cost for one in runs))
    return code
