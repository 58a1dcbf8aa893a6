"""COCO JSON. `reader` joins the lists of a `document`, and each `annotation` reads its own `segmentation`.

`categories` also gives the keypoints their order, and `box_format` notices boxes in another form.
"""
