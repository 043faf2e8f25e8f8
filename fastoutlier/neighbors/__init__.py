"""The neighbour graph, and the searches that build it."""
