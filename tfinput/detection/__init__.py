"""`task: detection`: record -> Sample -> transforms -> compact example -> finish.

`records` decodes a `sample`, `transforms` choose its geometry and colour, and `compact` packs it on the host.
`finish` makes the pixels and the anchor `targets` of a batch, under XLA. `task` binds all this to the data.
"""
