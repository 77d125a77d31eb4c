"""What a project sets up: its settings, instructions, hooks and secrets."""
