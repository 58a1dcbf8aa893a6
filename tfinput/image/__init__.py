"""The image engine, which knows no task: file -> LazyImage -> member -> scene -> compact example -> pixels.

`files` decodes a `sample`, which a user's `hook` may change. `augment` draws its `geometry` and colour, and `canvas`
stores its pixels. `scene` lays out one image or four, and `composer` joins scenes into an example, whose labels the
task makes. All that runs on the host. `rendering` makes a batch's pixels under XLA. `preprocess` takes new photos down
the same road, and `drawing` shows the result.
"""
