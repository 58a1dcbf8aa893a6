"""What happens to a sample's pixels, boxes and masks.

`augment` draws the choices on the host, and leaves them pending in the sample. `objects` and `masks` apply them
on the host, and `pixels` to a whole batch in the compiled stage.
"""
