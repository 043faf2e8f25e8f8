"""The neighbour graph: search once, then score it with any detector at any smaller k."""
