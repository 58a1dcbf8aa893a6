"""Boxes in a CSV or TSV table, a row for each.

`header` tells what the columns mean, `rows` reads them, `locations` finds a split's table and images, and `reader`
gathers the rows by image.
"""
