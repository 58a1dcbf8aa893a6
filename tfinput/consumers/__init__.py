"""What trainers need besides a dataset.

`keras` shapes batches for `fit`, `checkpoints` finds the step to resume at, and `service` runs tf.data's servers.
"""
