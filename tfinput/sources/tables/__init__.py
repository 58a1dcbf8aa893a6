"""Tables as a source.

`find` lists the files. `formats` picks a file's reader (`delimited`, `json_rows`, `conll` or `columnar`), which
yields `rows`. `table` checks those, holds them in memory, and fetches them inside the graph.
`classes` numbers the class names that files carry, and `labels` reads the labels of a classifier.
`table_file` opens any path, and `lines` and `delimited` need no TensorFlow, so that `ingest` can read
boxes through them.
"""
