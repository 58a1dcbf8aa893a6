"""`task: tagging`: a tag for each word, on the first of its pieces.

`columns` reads words and tags, `windows` cuts sentences into rows of pieces, and `task` binds these.
"""
