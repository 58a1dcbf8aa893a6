"""The compiled stage's pixels. `render` has the order: resample, paste, mix, `colour`, `noise`, normalise and pad.

`taps` says which source pixels each output pixel lies between. `tiles` resamples any scene, in `packed` words, and
`one_tile` is the fast kernel for an upright image on which nothing else is done.
"""
