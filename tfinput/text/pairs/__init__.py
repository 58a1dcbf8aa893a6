"""`task: pairs`: one or two texts a row, as BERT takes them.

`task` tokenises and packs, `labels` reads the numeric columns, and `buckets` chooses padded lengths.
`match_reader` puts PALM's interface in front.
"""
