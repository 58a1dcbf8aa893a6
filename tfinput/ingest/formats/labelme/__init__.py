"""LabelMe's JSON, a file for each image.

`document` parses one file, `shapes` makes objects of what was drawn, and `reader` gathers a split.
"""
