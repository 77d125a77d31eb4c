"""Errors whose message is written for the person or the model that will read it."""


class HarnessError(Exception):
    """Says what happened, to what, and what to do next. Shown without a traceback."""


class UsageError(HarnessError):
    """A flag or setting is wrong, so the program exits with status 2."""


class SandboxError(HarnessError):
    """The workspace, or a command in it, cannot be reached."""


class ToolError(HarnessError):
    """A call failed, and the model is told why."""


def explain(error: BaseException) -> str:
    """One readable line for any error."""
    if isinstance(error, BaseExceptionGroup):
        return explain(error.exceptions[0])
    if isinstance(error, HarnessError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
