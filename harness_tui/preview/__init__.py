"""Trial runs of a command, whose writes are thrown away."""
