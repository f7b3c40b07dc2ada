"""Ops on strings, lookup tables, and the parsers of Examples."""
