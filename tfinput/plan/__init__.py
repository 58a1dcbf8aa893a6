"""Which records make up each step, as arithmetic. It reads no data.

`order` shuffles and repeats records, `schedule` cuts that order into steps, and `plan` gives a worker its rows.
"""
