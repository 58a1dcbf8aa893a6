"""Reads records in sequence, for files that are slow to read by offset.

`lanes` deals the rows of each batch to lanes, `blocks` fills a lane with records, and `runs` joins a worker's lanes.
"""
