"""A model's predictions back to source pixels and COCO's ids, and their scores.

`predictions` reads the batches, `results` is `evaluate_coco`, and `scoring` calls pycocotools. `box_checks`
notices boxes in the wrong format, and `keypoints` reads those of a pose model.
"""
