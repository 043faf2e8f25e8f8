"""PCOD's farthest rows, joins and least cliques."""
