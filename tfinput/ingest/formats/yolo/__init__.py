"""YOLO: a text file for each image, and a `line` of it for each object.

`description` reads data.yaml or Darknet's obj.data, `locations` finds a split's files, and `reader` joins them.
"""
