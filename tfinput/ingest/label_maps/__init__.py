"""Data sets for semantic segmentation, whose labels are images.

`layout` finds a folder's images and label images, `pairs` matches them, and `pixels` reads a label image. `class_table`
reads the set's own list of classes. `convert` checks all that and writes the records that `schema` describes.
"""
