"""`task: pairs`: one or two texts a row, as BERT takes them.

`rows` tokenises and joins them for the cache. `query_ids` numbers the column `qid`.
`task` binds these to a table, and `match_reader` puts PALM's interface in front.
"""
