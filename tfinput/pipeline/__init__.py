"""One task's way from a step to a batch. It knows nothing of images or text.

`task` is what a task supplies, `pipeline` puts the stages in order, and `input_fn` is what users call.
A task parses in one of two loops: `record_loop` has a function of one record, and `chunk_loop` one of many rows.
The first works on runs of records `rowwise`, turns errors into `attempts`, recovers from their `failures`, may read by
`streaming`, and may give an example its `partners`. `identity` tells one training stream from another.
"""
