"""A session's log, the state that follows from the log, and the live status that clients see."""
