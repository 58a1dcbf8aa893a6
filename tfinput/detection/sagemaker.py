"""`dataset_parser`: SageMaker-CV's per-record function, on the same code as `task: detection`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.finish import finish
from tfinput.detection.parse import Layout, Parser
from tfinput.pipeline.stacking import padded
from tfinput.pipeline.task import Example, Tensors
from tfinput.settings import as_mode, validate
from tfinput.tracing import eagerly, without_autograph

# These are about batches and epochs, which one record knows nothing of.
_IGNORED_KEYS = {"group_by_orientation", "repeat_factor_threshold", "skip_empty_images"}


@without_autograph
def dataset_parser(
    value: tf.Tensor,
    mode: str,
    params: Mapping[str, Any],
    use_instance_mask: bool,
    seed: int | None = None,
    regenerate_source_id: bool = False,
) -> Example | dict[str, Tensors]:
    """Parses one serialised record, inside `Dataset.map`.

    Args:
        value: The record, a scalar string.
        mode: "train", "eval" or "predict" (or "infer").
        params: Keys of `task: detection`. Others are ignored.
        use_instance_mask: Whether to give masks.
        seed: Seeds the augmentation, which is drawn afresh at each call. Only `tfinput.load` ties the
            draws to the step, and so repeats them exactly under parallel calls.
        regenerate_source_id: Whether the id is a hash of the image's bytes.

    Returns:
        In training, (features, labels). Otherwise {"features": ..., "labels": ...}, without the labels if
        include_groundtruth_in_features is false.
    """
    training = as_mode(mode) == "train"
    known = {
        key: params[key] for key in Recipe.model_fields.keys() - _IGNORED_KEYS if params.get(key) is not None
    }
    known["use_instance_mask"] = use_instance_mask
    known["regenerate_source_id"] = regenerate_source_id or known.get("regenerate_source_id", False)
    recipe = validate(Recipe, known, "params")
    groundtruth = not training and recipe.include_groundtruth_in_features
    parse = Parser(
        recipe if training else recipe.unaugmented(),
        Layout.for_any_data(recipe),
        recipe.num_classes,
        targets=training or (groundtruth and recipe.eval_targets),
        groundtruth=groundtruth,
        logs_cuts=True,
    )
    compact = (padded(part, parse.padding()) for part in parse(value, _fresh_seed(seed)))
    features, labels = _finisher(recipe)(*compact)
    if training:
        return features, labels
    return {"features": features, "labels": labels} if groundtruth else {"features": features}


def _fresh_seed(seed: int | None) -> tf.Tensor:
    seeds = tf.compat.v1.random.get_seed(seed)
    if (
        seeds[0] is not None
        and not tf.executing_eagerly()
        and tf.compat.v1.executing_eagerly_outside_functions()
    ):
        # A seeded op starts again with each new iterator, which would give every epoch the same draws.
        generator = eagerly(lambda: tf.random.Generator.from_key_counter(seeds[0], [0, seeds[1]], "philox"))
        return generator.uniform_full_int([2], tf.int64)
    return tf.random.uniform([2], 0, tf.int64.max, tf.int64, seed=seed)


@functools.lru_cache(maxsize=16)
def _finisher(recipe: Recipe) -> Callable[[Tensors, Tensors], Example]:
    @tf.function(jit_compile=True, autograph=False)
    def finish_one(features: Tensors, labels: Tensors) -> Example:
        features, labels = tf.nest.map_structure(lambda tensor: tensor[None], (features, labels))
        return tf.nest.map_structure(lambda tensor: tensor[0], finish(features, labels, recipe))

    return finish_one
