"""What every format is read into, and what the formats share to read it.

`annotations` is the model and `segmentation` its masks. `options` are the user's flags, `values` reads single
numbers and ids, `boxes` knows their formats, and `flags` judges the extra fields that tools add.
"""
