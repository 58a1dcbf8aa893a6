"""`task: pairs`: one or two texts a row, as BERT takes them.

`packing` tokenises and joins them inside the graph, for `vocab_path`, and `stored` ahead of time, for any other
tokenizer. `labels` reads the numeric columns, and `buckets` chooses padded lengths.
`task` binds these to a table, and `match_reader` puts PALM's interface in front.
"""
