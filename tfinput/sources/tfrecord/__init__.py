"""TFRecord files as a source.

`records` knows where each lies, and `reading` has the graph ops. `scan` finds the offsets that no manifest lists,
and `survey` passes over all records. `tfds` describes TensorFlow Datasets folders. `schema` has the keys of the
image records that `ingest` writes and the vision tasks read.
"""
