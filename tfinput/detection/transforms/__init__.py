"""What happens to a sample's pixels, boxes and masks.

`augment` draws the choices on the host and leaves them pending, as a `geometry`. `masks` crops by it on the host,
and `pixels` applies it to a whole batch in the compiled stage.
"""
