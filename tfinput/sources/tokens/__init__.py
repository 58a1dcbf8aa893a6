"""Rows of token ids as a source. They are made once, kept on disk, and never held in memory.

`store` finds or builds their entry of the cache. `writer` lays the rows out in it, and `rows` reads them inside
the graph.
"""
