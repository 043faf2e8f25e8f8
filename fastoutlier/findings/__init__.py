"""Findings that can be handed on: the flagged rows, their reasons and causes, and a page."""
