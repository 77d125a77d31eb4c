"""Where sessions live: the one interface that opens, lists, watches and ends them."""
