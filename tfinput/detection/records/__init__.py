"""Detection records: their keys (`schema`), their parts (`decoding`), and what is known of all of them (`facts`).

`decoder` makes a LazySample of one. `faults` finds and mends what other converters get wrong, and `checks` tells the
user. `schema` needs no TensorFlow, because the converter writes by it.
"""
