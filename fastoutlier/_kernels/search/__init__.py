"""Distances, neighbour lists, and the searches that fill them."""
