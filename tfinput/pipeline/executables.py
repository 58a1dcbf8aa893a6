"""Keeps the machine code of `finish` from run to run, since compiling it is half of a start.

XLA can load what it compiled before from a folder, and checks that the whole program is the same. That folder is in
memory here, where a full disk or a damaged file cannot fail a compilation. The cache fills it, and keeps what is new
when the process exits.
"""

import atexit
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.eager import context

from tfinput.pipeline.config import usable_cores
from tfinput.sources import cache
from tfinput.xla import RELOADS_EXECUTABLES

_FOLDER = "ram://tfinput-executables"
_FLAGS = "TF_XLA_FLAGS"
_CPU_INFO = Path("/proc/cpuinfo")
_CPU_TRAITS = re.compile(
    r"^(?:vendor_id|cpu family|model|flags|CPU implementer|CPU part|Features)\s*:.*", re.M
)

# By the name of each function that this process calls, the files that the cache had for it.
_recalled: dict[str, set[str]] = {}


@functools.cache
def keep_executables() -> bool:
    """Asks XLA to use the folder, and returns whether it did ask. That is in vain once TensorFlow has run an op."""
    if not RELOADS_EXECUTABLES or _FLAGS in os.environ or not _CPU_INFO.exists():
        return False
    os.environ[_FLAGS] = (
        f"--tf_xla_persistent_cache_directory={_FOLDER} --tf_xla_persistent_cache_device_types=CPU"
    )
    # TensorFlow reads its flags once, at the first question about one. A child process must not inherit them.
    pywrap_tf_session.TF_GetXlaAutoJitEnabled()
    del os.environ[_FLAGS]
    atexit.register(_store_new)
    return True


def call_kept(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` in a graph, so that what it compiles is found again by a later run."""
    if tf.executing_eagerly() or not keep_executables():
        return function(*arguments)

    def of_flat(*tensors: tf.Tensor) -> Any:
        return function(*tf.nest.pack_sequence_as(arguments, tensors, expand_composites=True))

    tensors = tf.nest.flatten(arguments, expand_composites=True)
    traced = tf.function(of_flat, autograph=False).get_concrete_function(*tensors)
    if traced.captured_inputs:
        return traced(*tensors)
    graph = traced.graph.as_graph_def()
    # The names of functions count all that the process traced before, and XLA's key holds them.
    _rename_functions(graph, "function")
    name = "finish_" + hashlib.sha256(graph.SerializeToString(deterministic=True)).hexdigest()[:32]
    _rename_functions(graph, name)
    if name not in _recalled:
        _recall(name)
    for each in graph.library.function:
        # Importing tells only the graph of them.
        if not context.context().has_function(each.signature.name):
            context.context().add_function_def(each)
    inputs = {own.name: given for own, given in zip(traced.inputs, tensors, strict=True)}
    results = tf.import_graph_def(graph, inputs, [each.name for each in traced.outputs])
    for result, own in zip(results, traced.outputs, strict=True):
        result.set_shape(own.shape)
    return tf.nest.pack_sequence_as(traced.structured_outputs, results, expand_composites=True)


def _rename_functions(graph: tf.compat.v1.GraphDef, prefix: str) -> None:
    """Numbers the functions that the graph calls in the order of their first call, and drops all others."""
    library = {function.signature.name: function for function in graph.library.function}
    numbers: dict[str, int] = {}

    def renamed(name: str) -> str:
        if name in library and name not in numbers:
            numbers[name] = len(numbers)
            rename_in(library[name].node_def)
        return f"{prefix}_{numbers[name]}" if name in numbers else name

    def rename_in(nodes: Iterable[tf.compat.v1.NodeDef]) -> None:
        for node in nodes:
            node.op = renamed(node.op)
            node.ClearField("experimental_debug_info")
            node.attr.pop("_gradient_op_type", None)
            for _, value in sorted(node.attr.items()):
                for called in [value.func] if value.HasField("func") else value.list.func:
                    called.name = renamed(called.name)

    rename_in(graph.node)
    for name in numbers:
        library[name].signature.name = renamed(name)
        for argument in library[name].signature.input_arg:
            # A loop's condition names the arguments that it does not use after itself.
            argument.name = re.sub(r"\d+(?=___redundant_placeholder)", "", argument.name)
    graph.ClearField("library")
    graph.library.function.extend(library[name] for name in numbers)


def _purpose(name: str) -> str:
    """Adds to a function's name all else that decides its machine code."""
    threads = usable_cores(), tf.config.threading.get_intra_op_parallelism_threads()
    compiler = tf.__version__, tf.version.GIT_VERSION, os.environ.get("XLA_FLAGS")
    return repr((name, sorted(set(_CPU_TRAITS.findall(_CPU_INFO.read_text()))), threads, compiler))


def _recall(name: str) -> None:
    files = cache.recall(_purpose(name))
    tf.io.gfile.makedirs(_FOLDER)
    for file, data in files.items():
        with tf.io.gfile.GFile(f"{_FOLDER}/{file}", "wb") as copy:
            copy.write(data.tobytes())
    _recalled[name] = set(files)


def _store_new() -> None:
    """XLA writes a file for each function and shape of its batch. The program's own functions are passed over."""
    found: dict[str, cache.Arrays] = {name: {} for name in _recalled}
    for path in tf.io.gfile.glob(f"{_FOLDER}/*.pb") if found else ():
        with tf.io.gfile.GFile(path, "rb") as file:
            data = file.read()
        if (match := re.search(rb"finish_[0-9a-f]{32}", data)) and (name := match[0].decode()) in found:
            found[name][os.path.basename(path)] = np.frombuffer(data, np.uint8)
    for name, files in found.items():
        if files.keys() - _recalled[name]:
            cache.remember(_purpose(name), files)
