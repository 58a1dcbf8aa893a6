"""Image files and masks: finding them (`paths`), verifying and re-encoding them (`pictures`), and drawing `masks`.

`jpeg` tells whether a JPEG is whole, and `depth` brings 16-bit values to 8 bits.
"""
