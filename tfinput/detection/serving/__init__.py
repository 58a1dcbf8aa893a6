"""A trained model's outputs, back to the photos.

`outputs` reads each layout's predictions, and `postprocess` maps them to the pixels of the source.
`names` tells which file a source id stands for.
"""
