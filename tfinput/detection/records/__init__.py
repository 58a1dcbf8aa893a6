"""Detection records: their parts (`decoding`), and what is known of all of them (`facts`).

`decoder` makes an image and its objects of one. `faults` finds and mends what other converters get wrong, and `checks`
tells the user.
"""
