"""What is kept in the user's state: logs, checkpoints, rules, trust and keys. Each format carries a version."""
