"""A finished batch in one consumer's keys. A layout knows nothing of how the tensors were made.

`sagemaker` is the layout of SageMaker-CV's Mask R-CNN.
"""
