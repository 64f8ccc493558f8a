"""Puts timing defects into source, one at a time and only in memory, and finds out whether the tests notice."""
