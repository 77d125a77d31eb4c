"""The network of confined commands: a loopback of their own, forwarded ports and a proxy."""
