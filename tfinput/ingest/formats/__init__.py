"""The annotation formats, a folder each. Each has a `reader` that returns the one model.

`readers` tells which format a path holds, and `unsupported` names the others. `inputs` lists a set's splits and
files without reading them. YOLO and VOC have a file for each
image, and share `folders` to find them, `pairing` to match them to images, and `text_files` to read their lists.
"""
