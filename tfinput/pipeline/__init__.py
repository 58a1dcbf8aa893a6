"""One task's way from a step to a batch. It knows nothing of images or text.

`task` is what a task supplies, `pipeline` puts the stages in order, and `input_fn` is what users call.
A task parses in one of two loops: `record_loop` a record at a time, or `chunk_loop` a thousand rows at a time.
The first turns errors into `attempts`, recovers from their `failures`, may read by `streaming`, and may give an example
its `partners`. `identity` tells one training stream from another.
"""
