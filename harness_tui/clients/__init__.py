"""The connection to a session, and the clients that need no screen."""
