"""`cache_pixels`: decodes each image once, for all epochs, runs and workers of a host.

`pixels` decides whether, and how large each image is kept. `store` is the file.
"""
