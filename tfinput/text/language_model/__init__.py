"""`task: language_model`: documents packed into rows, for a causal or a masked objective.

`folders` finds text files, and `forms` tells what a table's rows are. `documents` tokenises texts and prompts, `scored`
takes chats and ids, and `examples` keeps a prompt with its answer. `packing` decides which share a row, and `rows`
writes those once. `objectives` makes a row's targets inside the graph, `loop` batches them, and `task` binds it all.
"""
