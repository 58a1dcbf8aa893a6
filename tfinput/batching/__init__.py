"""`tfinput.batch`, which batches any dataset. The pipeline does not use it.

`batch` is the entry. `sizes` cuts rows into batches, whose `columns` go through `per_batch_map` and `padding`.
"""
