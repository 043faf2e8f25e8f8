"""Sparse rows, and the inverted index that searches them."""
