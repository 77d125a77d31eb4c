"""The agent's work on a message, which goes on for as long as its goal, a reminder or a job calls for."""

from collections.abc import Callable

from harness_tui.agent import goal, main_agent, outside_changes, reminder
from harness_tui.model import context
from harness_tui.protocol import events, requests
from harness_tui.tools.base import MAX_TIMEOUT, Turn


async def answer(
    turn: Turn, said: events.UserMessage | None, sent: requests.Send, deliver_queued: Callable[[], None]
) -> None:
    """Without `said`, the agent has been woken, and goes on with the message that was `sent` last."""
    journal, start = turn.journal, len(turn.journal.history)
    turn.is_attended, turn.counts_cost_from_message = sent.attended, True
    journal.live.doing("connecting")
    if journal.choice.mode in ("ask", "edit", "all"):
        turn.workspace.changes.warm_up()
    agent = await main_agent.prepared(turn, deliver_queued)
    await outside_changes.tell(turn.workspace, journal)
    if said and len(context.full_text(said)) > context.message_room((await turn.model.get()).window):
        journal.note(
            "That message is over half the context window, so the model gets its start and its end.", "warning"
        )
    rounds = goal.GoalLoop(turn, sent.one_shot)
    async with goal.reporting_changed_tests(turn):
        if not (await agent.run()).text.strip():
            journal.note("The model ended its turn without an answer.", "warning")
        if agent.may_go_on and not journal.goal.applies and _can_check(turn):
            await turn.workspace.changes.record_jobs()
            if text := reminder.to_check(journal.history[start:]):
                await agent.remind(text)
        while (
            turn.delegations.finished or (sent.one_shot and await _has_news_of_jobs(turn)) or await rounds.needs_more()
        ):
            await agent.run()


async def _has_news_of_jobs(turn: Turn) -> bool:
    """Waits for the jobs that are meant to end, since nothing wakes a one-shot run. A task waits in doubt too."""
    journal, jobs = turn.journal, turn.runner.jobs
    for number in filter(jobs.is_running, jobs.meant_to_end):
        journal.note(f"Waiting up to {MAX_TIMEOUT:,} s for job {number} to end.")
        await jobs.wait(jobs.get(number), MAX_TIMEOUT)
        if journal.live.status.queued:
            return True
        if jobs.is_running(number):
            await jobs.stop(number)
            journal.note(f"Job {number} was stopped after {MAX_TIMEOUT:,} s.", "warning", for_model=True)
            return True
    if any(note.wakes for note in journal.conversation.unheard()):
        return True
    return turn.workspace.project.launch.role == "task" and await jobs.wait_for_due()


def _can_check(turn: Turn) -> bool:
    mode, abilities = turn.journal.choice.mode, turn.workspace.sandbox.abilities
    if mode == "read-only" or turn.workspace.project.settings.check_command:
        return False
    return turn.is_attended or mode == "all" or (mode == "auto" and (abilities.confines or abilities.sealed))
