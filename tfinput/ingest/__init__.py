"""Annotation files and images to detection records. It needs no TensorFlow.

`formats` read the files into one `model`, `dataset` gives the objects their `labels`, `scan` checks the `images` and
`objects` and fills the `report`, and `writing` stores the result. `convert` and `checks` are the entries.
"""
