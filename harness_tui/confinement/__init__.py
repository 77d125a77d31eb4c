"""Walls around a command on this machine: a `Spec` says what they are, and bubblewrap or Landlock builds them."""
