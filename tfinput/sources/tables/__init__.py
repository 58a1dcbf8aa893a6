"""Tables as a source. They are read and checked whole, and held in memory.

`formats` picks a file's reader, which yields `rows`. `table` stores them, and fetches them inside the graph.
"""
