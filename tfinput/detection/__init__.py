"""`task: detection`: record -> LazySample -> transforms -> compact example -> finish -> layout.

`records` decodes a `sample`, `transforms` choose its geometry and colour, and `compact` packs it on the host.
`finish` makes the pixels and the anchor `targets` of a batch, under XLA, and `layouts` names them.
`task` binds all this to the data, and `input_fn` is what users call. `preview` draws a batch, and `serving`
takes new photos to a trained model and its outputs back.
"""
