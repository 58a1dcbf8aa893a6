"""Which functions AutoGraph converts."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

# For our own functions. AutoGraph has nothing to convert in them, takes time, and wraps a ConfigError.
as_written = tf.autograph.experimental.do_not_convert


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a user's function branch on tensors, also when its caller runs as written."""

    # tf.function would name its inputs after the user's parameters, and warn of a name such as `_`.
    def call(*arguments: Any) -> Any:
        return function(*arguments)

    return tf.function(call)
