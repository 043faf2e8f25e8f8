"""The graph of a sliding window."""
