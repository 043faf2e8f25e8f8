"""Turns tables of numbers, text and dates into the arrays that detectors take."""
