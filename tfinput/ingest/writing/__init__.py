"""Writes records: an image as a `record`, in `tfrecord` bytes, to an `output` that appears whole or not at all.

`mask_png` encodes the full-size masks.
"""
