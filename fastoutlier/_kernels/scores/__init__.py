"""The steps of the graph scores."""
