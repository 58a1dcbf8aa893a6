"""What a layout is, and which one a recipe asks for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfinput.consumers.keras import Keys
from tfinput.detection.config import LayoutName, Recipe
from tfinput.detection.layouts import detr, keras_hub, model_garden, sagemaker
from tfinput.detection.parser import Parser
from tfinput.tensors import Example, ExampleSpec, Tensors


class Layout(NamedTuple):
    """One consumer's wishes.

    Attributes:
        convert: From a batch in the `sagemaker` layout. It runs in the compiled stage.
        keras_keys: The inputs and outputs of `for_keras`. None takes all.
        hand_over: A last change to a finished batch with labels, for a consumer that does not take two dicts.
        pads_evaluation: Whether the last batch of evaluation keeps the rows that fill it up.
    """

    convert: Callable[[Tensors, Tensors, Recipe], Example]
    keras_keys: tuple[Keys | None, Keys | None] = (None, None)
    hand_over: Callable[[Tensors, Tensors], tuple[Any, Any]] | None = None
    pads_evaluation: bool = True


_LAYOUTS: dict[LayoutName, Layout] = {
    "sagemaker": Layout(lambda features, labels, recipe: (features, labels)),
    "keras_hub": Layout(keras_hub.convert, keras_keys=("images", ("boxes", "labels"))),
    # Its evaluator scores every row, and refuses an id that its annotation file lacks, so no mark on a padding
    # row could keep that out of the score. Its own last batch is a short one, too.
    "model_garden": Layout(model_garden.convert, hand_over=model_garden.hand_over, pads_evaluation=False),
    "detr": Layout(detr.convert, keras_keys=(("pixel_values", "pixel_mask"), ("class_labels", "boxes"))),
}


def layout_of(recipe: Recipe) -> Layout:
    return _LAYOUTS[recipe.layout]


def output_spec(parser: Parser, rows: int | None) -> ExampleSpec:
    """Returns what the layout makes of the tensors that `sagemaker` declares."""
    recipe, declared = parser.recipe, sagemaker.spec(parser, rows)
    if recipe.layout == "sagemaker":
        return declared

    def converted(recipe: Recipe) -> ExampleSpec:
        convert = tf.function(
            lambda features, labels: layout_of(recipe).convert(features, labels, recipe), autograph=False
        )
        outputs = convert.get_concrete_function(*declared).structured_outputs
        return tf.nest.map_structure(lambda tensor: tf.TensorSpec(tensor.shape, tensor.dtype), outputs)

    if not recipe.frame.group_by_orientation:
        return converted(recipe)
    return tf.nest.map_structure(
        lambda landscape, portrait: landscape.most_specific_common_supertype([portrait]),
        converted(recipe),
        converted(recipe.turned()),
    )
