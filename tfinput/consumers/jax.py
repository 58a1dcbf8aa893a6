"""Runs a compiled TensorFlow stage as part of a JAX computation. JAX is used only if the program has imported it."""

import sys
from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

T = TypeVar("T")


def holds_jax_arrays(values: object) -> bool:
    """Whether any leaf is a JAX array, or stands for one inside `jax.jit`."""
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(leaf, jax.Array) for leaf in tf.nest.flatten(values))


def in_jax(function: Callable[..., T]) -> Callable[..., T]:
    """Returns `function` for JAX arrays. Under `jax.jit` its XLA program becomes part of the caller's."""
    from jax.experimental import jax2tf  # type: ignore[import-not-found]

    return jax2tf.call_tf(function)
