"""The one way to run a shell command for the agent or the person, and the jobs that this makes."""
