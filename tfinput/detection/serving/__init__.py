"""New photos to a trained model, and its outputs back to those photos.

`exif` decodes a photo upright, `photos` is a folder of them as a source, and `preprocess` makes features of a few.
`names` tells which file a source id stands for.
"""
