"""`task: language_model`: documents packed into rows, for a causal or a masked objective.

`documents` tokenises them, and `examples` keeps a prompt with its completion. `packing` decides which share a row,
and `rows` writes those once. `objectives` makes a row's targets inside the graph, `loop` batches them, and `task`
binds it all.
"""
