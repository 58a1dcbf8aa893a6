"""The annotation formats, a folder each."""
