"""The near end of a tunnel: a process that all clients of one address share. It does not trust the far side."""
