"""Training examples that turn, shear or shift, or that draw on other examples: mosaic, mixup and copy-paste.

Every example has a `scene`, which is its own image or a mosaic of four, under one affine map. Copy-paste and mixup
then take from the scenes of its partners. The `composer` decides all that on the host and makes the labels, and
`rendering` makes the pixels in the compiled stage, out of words that are `packed` with a pixel each.
"""
