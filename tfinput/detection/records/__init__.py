"""Detection records: their keys (`schema`), how one is taken apart (`decoding`), and what is known of all (`facts`).

`schema` needs no TensorFlow, because the converter writes by it.
"""
