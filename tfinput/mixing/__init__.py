"""Several tasks, or several data sets of one task, in one stream.

`build` reads the config. `mixture` gives each step to one task, by `draws`, and fills its batch up to the
`joint_spec`, once `checks` has found that the tasks fit together. `by_example` joins data sets within batches.
"""
