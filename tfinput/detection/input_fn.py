"""The input_fn of `task: detection`."""

import tensorflow as tf

from tfinput.detection.config import DetectionConfig, Recipe
from tfinput.detection.targets.anchors import Grid
from tfinput.detection.task import DetectionTask
from tfinput.pipeline.memory import reuse_tensor_memory
from tfinput.pipeline.pipeline import Pipeline
from tfinput.settings import Mode


def load_detection(config: DetectionConfig) -> "DetectionInputFn":
    if config.finish_on == "host":
        reuse_tensor_memory()
    return DetectionInputFn(DetectionTask(config.recipe), config)


class DetectionInputFn(Pipeline[DetectionTask]):
    @property
    def anchors(self) -> dict[int, tf.Tensor]:
        """Each level's anchors, float32 [H, W, A, 4], as (y1, x1, y2, x2) in pixels."""
        return _anchors(self.task.recipe)

    @property
    def portrait_anchors(self) -> dict[int, tf.Tensor]:
        """The anchors of the turned batches of `group_by_orientation`."""
        return _anchors(self.task.recipe.turned())

    @property
    def num_classes(self) -> int:
        """With the background."""
        files = self.config.files
        mode: Mode = "train" if files.train else "eval" if files.eval else "predict"
        return self.task.num_classes(self.splits.source(mode))


def _anchors(recipe: Recipe) -> dict[int, tf.Tensor]:
    return {level: tf.constant(boxes) for level, boxes in Grid(recipe).boxes().items()}
