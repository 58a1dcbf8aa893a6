"""Reads records in sequence, for files that are slow to read by offset.

`runs` chooses the order. In that of `files`, every worker reads all the data. In that of `blocks`, each reads
only its own lanes. Both take their `records` from the source.
"""
