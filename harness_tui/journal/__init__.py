"""What a conversation has come to: its log, what follows from that, and what clients are shown meanwhile."""
