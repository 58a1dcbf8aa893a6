"""The annotation formats, a folder each. Each has a `reader` that returns the one model.

`readers` tells which format a path holds, and `unsupported` names the others. `inputs` lists a set's splits and
files. The formats share `folders` to find files, `pairing` to match them to images, and `text_files` to read lists.
`label_files` has the layout of VOC and LabelMe, and `named_classes` labels the classes of those and of tables.
"""
