"""A model's predictions back to source pixels and COCO's ids, and their scores.

`results` is `evaluate_coco`. `predictions` reads the batches. The `truth` is `annotated` in files, or `stored` in an
input_fn's records. `scoring` sets the two side by side, `checks` refuses predictions that would be misread, and
`metrics` calls pycocotools.
"""
