"""Boxes to anchor labels, in the compiled stage. It knows nothing of pixels.

`anchors` lays out the grids, `matching` and `sampling` choose among them, and `labels` writes the result.
"""
