"""Annotation files and images to detection records. It needs no TensorFlow.

`formats` read the files into a `dataset`, `scan` checks its `images` and `objects` and fills the `report`, and
`writing` stores the result. `convert` and `checks` are the entries.
"""
