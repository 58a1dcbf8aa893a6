import functools
import importlib
import json
import re
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import yaml

import tfinput
from tests.commands import ROOT
from tests.detection import records
from tests.pipeline import numbered

pytestmark = pytest.mark.integration

needs_estimator = pytest.mark.skipif(
    not hasattr(tf, "estimator"), reason="tf.estimator ended with TensorFlow 2.15"
)


def test_a_graph_like_estimators_gives_the_eager_batches(drawn):
    keys = {"use_instance_mask": True, "scale_range": (0.5, 2), "shuffle": True, "skip_empty_images": True}
    input_fn = records.load(drawn / "train", cache_pixels="auto", **keys)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        iterator = tf.compat.v1.data.make_initializable_iterator(input_fn())
        session.run(iterator.initializer)
        batch = iterator.get_next()
        in_graph = [session.run(batch) for _ in range(3)]
    tf.nest.map_structure(np.testing.assert_array_equal, in_graph, list(input_fn().take(3)))


@needs_estimator
def test_estimator_honours_params_and_continues_from_its_checkpoint(tmp_path):
    input_fn, seen = numbered.load(numbered.write(tmp_path, [10])), []

    class Watch(tf.estimator.SessionRunHook):
        def __init__(self, numbers):
            self.numbers = numbers

        def before_run(self, context):
            return tf.estimator.SessionRunArgs(self.numbers)

        def after_run(self, context, values):
            seen.append(values.results.tolist())

    def model_fn(features, labels, mode, params):
        step = tf.compat.v1.train.get_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(
            mode, features, tf.constant(0.0), step, training_hooks=[Watch(features["number"])]
        )

    for steps in (2, 3):
        estimator = tf.estimator.Estimator(model_fn, tmp_path / "model", params={"batch_size": 3})
        estimator.train(
            functools.partial(input_fn, start_step=tfinput.checkpoint_step(estimator)), steps=steps
        )
    assert seen == numbered.column(input_fn(params={"batch_size": 3}), steps=5)
    assert [row["number"] for row in estimator.predict(input_fn) if row["valid"]] == list(range(10))


@needs_estimator
def test_the_example_trains_evaluates_and_predicts(drawn, tmp_path, monkeypatch, capsys):
    config = {
        "task": "detection",
        "files": str(drawn / "train"),
        "allow_overlap": True,
        "image_size": [64, 96],
        # One level and no augmentation compile the quickest.
        "min_level": 3,
        "max_level": 3,
        "max_num_instances": 8,
        "augment_input_data": False,
        "finish_on": "device",
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.syspath_prepend(ROOT / "scripts")
    rpn, example = map(importlib.import_module, ["rpn", "train_estimator"])
    example.main(tmp_path / "config.yaml", tmp_path / "model", steps=5)
    printed = capsys.readouterr().out
    assert "Proposals for 22 images" in printed

    # The checkpoint's weights give the same loss in eager mode, on batches that have no padding rows.
    input_fn = tfinput.load(config, eval_targets=True, batch_size=22, finish_on="host")
    [(features, labels)] = input_fn("eval")
    tf.keras.backend.clear_session()  # The layers get the names that they had in Estimator's graph.
    model, saved = rpn.build(input_fn.anchors), tf.train.load_checkpoint(str(tmp_path / "model"))
    model.set_weights([saved.get_tensor(weight.name.removesuffix(":0")) for weight in model.weights])
    outputs = model(features["images"])
    expected = sum(np.mean(loss(labels[name], outputs[name])) for name, loss in rpn.losses(outputs).items())
    assert float(re.search(r"Step 5: validation loss (\S+)", printed)[1]) == pytest.approx(expected, abs=1e-4)


@needs_estimator
def test_workers_without_a_strategy_split_each_batch_unless_they_pass_a_rank(tmp_path, monkeypatch):
    cluster = {"chief": ["127.0.0.1:1"], "worker": ["127.0.0.1:2"], "ps": ["127.0.0.1:3"]}
    input_fn = numbered.load(numbered.write(tmp_path, [8]))

    def batches(job, function, mode="train"):
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": job, "index": 0}}))
        estimator = tf.estimator.Estimator(lambda features, labels: None, tmp_path / "model")
        # This is how `train` calls it, before it looks for the cluster.
        return numbered.column(estimator._call_input_fn(function, mode), steps=2)

    whole = numbered.column(input_fn(), steps=2)
    assert np.hstack([batches(job, input_fn) for job in ("chief", "worker")]).tolist() == whole
    assert batches("worker", functools.partial(input_fn, rank=0, size=1)) == whole
    assert batches("worker", input_fn, "eval") == [[0, 1, 2, 3], [4, 5, 6, 7]]

    estimator = tf.estimator.Estimator(lambda features, labels: None, tmp_path / "model")
    assert tfinput.checkpoint_step(estimator) == 0
    tf.train.Checkpoint(global_step=tf.Variable(6)).save(str(tmp_path / "model/checkpoint"))
    with pytest.raises(tfinput.ConfigError, match=r"checkpoint_step\(estimator.model_dir\) // 2"):
        tfinput.checkpoint_step(estimator)


@needs_estimator
@pytest.mark.parametrize(("own_size", "elements"), [(8, 1), (2, 4)], ids=["per-host", "per-host-v2"])
def test_the_hosts_of_a_tpu_estimator_split_the_global_batch(tmp_path, own_size, elements):
    from tensorflow_estimator.python.estimator.tpu.tpu_context import TPUContext

    # Stands for 2 TPU hosts of 4 cores, behind the real context.
    system = mock.Mock(global_batch_size=16, num_hosts=2, num_of_replicas_per_host=4)
    for question in (
        "is_input_sharded_per_core",
        "is_input_broadcast_with_iterators",
        "is_replica_across_hosts",
    ):
        getattr(system, question).return_value = False
    input_fn = numbered.load(numbered.write(tmp_path, [100]))
    params = [
        {"batch_size": own_size, "context": TPUContext(system, "cpu", host, host_id=host)} for host in (0, 1)
    ]
    hosts = [numbered.column(input_fn(params=each, start_step=3), steps=elements) for each in params]
    assert np.shape(hosts) == (2, elements, own_size)
    assert [np.ravel(hosts).tolist()] == numbered.column(
        input_fn(params={"batch_size": 16}, start_step=3), steps=1
    )
    explicit = input_fn(params=params[1], rank=0, size=1)
    assert numbered.column(explicit, steps=2) == numbered.column(
        input_fn(params={"batch_size": own_size}), steps=2
    )
