"""The one way to catch reads of the host clock (`core`), and the guard and the ambient clock that are built on it.

Every pytest run imports `host`, so nothing is imported here.
"""
