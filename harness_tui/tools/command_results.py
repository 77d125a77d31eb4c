"""Puts what became of a job into words for the model."""

from harness_tui.approval.write_guard import Abort
from harness_tui.commands.job import SLOW_SECONDS, Job
from harness_tui.commands.jobs import JobReport
from harness_tui.text import bounded
from harness_tui.tools.base import Result


def of_exit(job: Job) -> Result:
    output, code = job.output, job.exit_code
    if job.profile.environment == "terminal":
        if code is None:
            text = "It was handed to the person's terminal, and may have run, in whole or in part."
            return Result(text, status="may have run")
        text = "The person ran it in their own terminal, so its output is not available."
    else:
        text = (output.text().rstrip("\n") or "(no output)") + job.remarks(output.text())
    if code is None:
        text += "\n[The changes that it had made stay.]" if job.tally else ""
        text = f"Exit 124: {job.end_reason}, so it was ended.\n{text}"
        return Result(text, job.end_reason, "failed", source=output)
    if code:
        return Result(f"Exit {code}: {text}", f"exit {code}", "failed", source=output)
    return Result(text, job.tally, source=output)


def of_refusal(job: Job, abort: Abort) -> Result:
    so_far = f" Its output:\n{text}" if (text := job.output.text().rstrip()) else ""
    text = f"This call was refused: {abort.reason.rstrip('.')}. {job.rollback}{so_far}"
    return Result(text, bounded(abort.reason, 200), "did not run", source=job.output, denied=abort.denied)


def of_report(report: JobReport) -> Result:
    return Result(report.text, report.summary, "failed" if report.failed else "ok", source=report.unread)


def of_slow_command(number: int, report: JobReport) -> Result:
    advice = (
        f"It has run for {SLOW_SECONDS:g} s, and goes on as a job. Call job with id={number} and a long `wait` for "
        "its result, or work on: you will hear when it ends. Stop it if it is not meant to end."
    )
    return of_report(report)._replace(output=f"{report.text}\n[{advice}]")
