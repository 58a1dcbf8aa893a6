"""What the input_fn of every text task shows."""

import tensorflow as tf

from tfinput.datasets import mapped_inline
from tfinput.pipeline.input_fn import Request
from tfinput.pipeline.pipeline import Pipeline
from tfinput.pipeline.task import BoundT, SourceT
from tfinput.settings import Mode
from tfinput.tensors import Example, Tensors
from tfinput.text.task import TARGET_WEIGHTS


class TextInputFn(Pipeline[SourceT, BoundT]):
    @property
    def skipped_rows(self) -> dict[Mode, int]:
        """How many rows were left out, as bad or as no examples, for each mode opened so far."""
        return {mode: table.skipped for mode, table in self.splits.opened.items()}

    def batches(self, request: Request) -> tf.data.Dataset:
        dataset = super().batches(request)
        features, labels = dataset.element_spec
        if "valid" in features and TARGET_WEIGHTS in labels:
            return mapped_inline(dataset, _filler_unweighted)
        return dataset


def _filler_unweighted(features: Tensors, labels: Tensors) -> Example:
    return features, {**labels, TARGET_WEIGHTS: labels[TARGET_WEIGHTS] * features["valid"][:, None]}
