"""What is saved in the user's state folder: logs, rules, trust and keys. Each format carries a version."""
