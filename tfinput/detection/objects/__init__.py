"""Boxes, masks and keypoints, from a record's `objects` to the `labels` of a compact example, on the host.

`placed` maps them into a scene, and `fitting` fits the boxes to what is left of the masks. Masks stay PNG `patches`
until they are sampled, by `rasters` under any placement, or by the fast kernel `mask_taps`.
"""
