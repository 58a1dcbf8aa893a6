"""A finished batch in one consumer's keys. A layout knows nothing of how the tensors were made.

`sagemaker` names and declares every tensor. `keras_hub`, `model_garden` and `detr` convert the ones that their
consumer wants otherwise, and leave the rest alone, so a label that `sagemaker` gains is in them all.
`layout` picks one for a recipe.
"""
