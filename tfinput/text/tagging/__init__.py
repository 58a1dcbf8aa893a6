"""`task: tagging`: a tag for each word, on the first of its pieces.

`columns` reads words and tags, `windows` cuts sentences into rows of pieces, and `tag_set` numbers the tags.
`task` binds these, and `input_fn` leads back from a model's outputs to words and `entities`.
"""
