"""A model's predictions back to source pixels and COCO's ids, and their scores.

`results` is `evaluate_coco`. `predictions` reads the batches, `scoring` sets them beside the true objects, `checks`
refuses those that would be misread, and `metrics` calls pycocotools.
"""
