"""Detection records: their parts (`decoding`), and the `facts` about all of them, from manifests or a `census`.

`decoder` makes an image and its objects of one, with the `labels` of training. A `tally` counts those that a
mode gets. `faults` finds and mends what other converters get wrong, and `checks` tells the user.
"""
