"""Detection records: their keys (`schema`), their parts (`decoding`), and what is known of all of them (`facts`).

`decoder` makes a Sample of one. `schema` needs no TensorFlow, because the converter writes by it.
"""
