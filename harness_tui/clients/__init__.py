"""The one-shot client, and what the clients share."""
