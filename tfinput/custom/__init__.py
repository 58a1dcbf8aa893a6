"""A task that a user writes.

`task` puts a user's `parse` and `finish` behind the protocol that our own tasks meet, and `padded` reads what
`parse` returns.
"""
