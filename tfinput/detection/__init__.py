"""`task: detection`: what the image engine needs to carry objects.

`records` decodes an image and its `objects`, and `parser` takes both through the engine on the host. `finish` makes the
pixels and the anchor `targets` of a batch, under XLA, and `layouts` names them. `task` and `binding` fit all this to
the data, and `input_fn` is what users call. `report` and `preview` show the data. `serving` maps a model's outputs to
the photos, and `scoring` scores them.
"""
