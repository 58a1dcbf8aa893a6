"""Pascal VOC: an XML `document` for each image.

`locations` finds a split's files and their images, `classes` labels the names, and `reader` joins them.
"""
