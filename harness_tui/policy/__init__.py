"""Pure verdicts: a call, a mode and rules go in; a decision, its reason and the paths to resolve come out."""
