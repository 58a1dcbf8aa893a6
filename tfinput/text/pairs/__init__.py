"""`task: pairs`: one or two texts a row, as BERT takes them.

`rows` tokenises and joins them for the cache. `labels` reads the numeric columns, and `buckets` fits a token budget.
`task` binds these to a table, and `match_reader` puts PALM's interface in front.
"""
