"""`task: classification`: an image and its label.

`data` finds the images and their classes. `parser` takes one through the image engine, by the `config`, and `task`
binds the two. `input_fn` is what users hold, and `report` shows them the data and a batch.
"""
