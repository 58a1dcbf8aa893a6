"""Refuses a user's function whose random draws come from a state, which a resumed run would not have."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar

import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.tracing import without_autograph

T = TypeVar("T")
Node: TypeAlias = tf.compat.v1.NodeDef
# The nodes of each function that a graph calls, by its name.
Library = Mapping[str, Sequence[Node]]

_GENERATOR_OP = re.compile(r"Rng|Stateful(?!PartitionedCall)|NonDeterministicInts")
_STATELESS_DRAW = re.compile(r"Stateless(?!If|Case|While)")
_VARIABLE_WRITE = re.compile(r"Assign\w*VariableOp")


def repeatable(function: Callable[..., T], name: str, seed: str = "its seed argument") -> Callable[..., T]:
    """Returns `function` with a check of what it traces. Give the result a tf.function of its own.

    The error calls the function `name`, and tells the user to draw from `seed`.
    """

    def call(*arguments: object) -> T:
        result = function(*arguments)
        _check_trace(name, seed)
        return result

    return call


@without_autograph
def _check_trace(name: str, seed: str) -> None:
    if tf.executing_eagerly():
        return
    if cause := _random_state(tf.compat.v1.get_default_graph().as_graph_def()):
        raise ConfigError(
            f"{name} draws random numbers from {cause}, so no run could be repeated or resumed exactly. "
            f"Draw from {seed}, with tf.random.stateless_* or tf.image.stateless_random_*. "
            "tf.random.experimental.stateless_split makes several seeds of one."
        )


def _random_state(graph: tf.compat.v1.GraphDef) -> str | None:
    """Describes the first state that the graph draws from, in its branches, loops and calls too."""
    library = {function.signature.name: function.node_def for function in graph.library.function}
    bodies = [graph.node, *library.values()]
    nodes = [node for body in bodies for node in body]
    for node in nodes:
        if _GENERATOR_OP.match(node.op):
            return "a tf.random.Generator, its own or a Keras layer's"
        # Every op that keeps a generator in its kernel has this attribute.
        if "seed2" in node.attr and not ("deterministic" in node.attr and node.attr["deterministic"].b):
            return f"the stateful op {node.op}, as tf.random.uniform and tf.image.random_* do"
    changes_a_variable = any(_VARIABLE_WRITE.match(node.op) for node in nodes)
    if changes_a_variable and any(_draws_from_a_variable(body, library) for body in bodies):
        return "a variable that it changes, as Keras's random layers, such as RandAugment, do"
    return None


def _draws_from_a_variable(body: Sequence[Node], library: Library) -> bool:
    """Whether a variable's value reaches a stateless draw. A call is taken to pass all its inputs to all it holds."""
    reached: set[str] = set()
    for node in body:
        ops = set(_ops_of(node, library))
        is_fed = any(source.partition(":")[0] in reached for source in node.input)
        if is_fed and any(map(_STATELESS_DRAW.match, ops)):
            return True
        if is_fed or "ReadVariableOp" in ops:
            reached.add(node.name)
    return False


def _ops_of(node: Node, library: Library) -> Iterator[str]:
    yield node.op
    called = [
        node.op,
        *(each.name for value in node.attr.values() for each in (value.func, *value.list.func)),
    ]
    for name in called:
        for inner in library.get(name, ()):
            yield from _ops_of(inner, library)
