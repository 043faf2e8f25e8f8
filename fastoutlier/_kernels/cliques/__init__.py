"""Maximal and maximum cliques."""
