"""The `ask` tool."""

from harness_tui.approval.approvals import Approvals
from harness_tui.protocol.data import Approval
from harness_tui.tools.base import HarmlessTool, Result


class Ask(HarmlessTool, frozen=True):
    """Ask the person, and wait.
    WHEN TO USE: a choice only they can make. WHEN NOT TO USE: if you can find out. DO NOT USE FOR: approval."""

    tool_name = "ask"

    question: str
    options: tuple[str, ...] = ()

    async def run(self, approvals: Approvals) -> Result:
        answer = await approvals.ask(Approval("text", "The agent asks", self.question, options=self.options[:9]))
        if answer.choice != "yes":
            return Result("There was no answer. Use your own judgement, and say what you assumed.", "no answer")
        return Result(f"The person answers: {answer.text}", answer.text)
