"""`task: segmentation`: a label map hangs on each image.

Every kind of data is read as `records`, into which `folders` checks label images once. `meanings` says which class a
stored value is. `parser` is the host stage, with its `crop` and a user's `hook`, and `task` adds the compiled one.
`outputs` takes a model's maps back to their photos, `scoring` scores them, and `report` shows the data.
"""
