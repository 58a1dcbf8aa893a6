"""Where records come from: how many there are, how to read one by number, and how to name it in an error.

`source` is the protocol, which `tfrecord`, `tables` and `raw` meet. None knows what a record means.
`files` finds the files of a pattern, `splits` and `holdout` give each mode its part of them, and `cache` keeps the
results of slow passes over them.
"""
