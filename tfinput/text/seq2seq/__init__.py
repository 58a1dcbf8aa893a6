"""`task: seq2seq`: a source text for an encoder, and a target text for a decoder.

`rows` tokenises both for the cache, and `task` binds those to a table.
"""
