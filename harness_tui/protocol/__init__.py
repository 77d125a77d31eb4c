"""What clients and sessions say to each other: plain data, one JSON object a line."""
