"""New photos to a trained model, and its outputs back to those photos.

`exif` decodes a photo upright, `photos` is a folder of them as a source, and `preprocess` makes features of a few.
`outputs` reads each layout's predictions, and `postprocess` maps them to the pixels of the source.
`names` tells what labels and source ids stand for.
"""
