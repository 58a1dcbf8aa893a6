"""`task: documents`: several fields of a document, each through a processor.

`fields` reads and checks them, `terms` cuts them up, `dictionaries` numbers the terms, and `vectors` counts them.
`relabelling` changes the classes. `task` binds these to a table, and `input_fn` is what users call.
"""
