"""TFRecord files as a source.

`records` reads them by offset, `scan` finds the offsets that no manifest lists, and `survey` passes over all.
"""
