"""What Estimator and TPUEstimator tell an input_fn about who is reading."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf


def tpu_input_context(params: Mapping[str, Any]) -> tf.distribute.InputContext | None:
    """Returns which of TPUEstimator's input pipelines this is. Its `params["batch_size"]` is one replica's."""
    context = params.get("context")
    if not hasattr(context, "current_input_fn_deployment") or not params.get("batch_size"):
        return None
    _, number, count, _ = context.current_input_fn_deployment()  # type: ignore[union-attr]
    # A host takes one element a step, or one for each of its cores. Only the global size tells which.
    whole = getattr(getattr(context, "_internal_ctx", None), "global_batch_size", None)
    return tf.distribute.InputContext(count, number, whole // params["batch_size"] if whole else count)


def cluster_input_context(run_config: Any) -> tf.distribute.InputContext | None:
    """Returns which of the chief and the workers this is, if there are several. Only a strategy says so by itself."""
    workers = getattr(run_config, "num_worker_replicas", 1)
    return (
        tf.distribute.InputContext(workers, run_config.global_id_in_cluster, workers) if workers > 1 else None
    )
