"""Files that a release wrote, which every later one must open. Add a folder for a new version, and change none."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.commands import ROOT
from tests.detection.records import examples, load
from tests.pipeline import numbered

V1, V2 = (ROOT / "tests/stored" / version for version in ("v1", "v2"))


def test_version_1_records_and_their_manifest():
    # A red image with a block, whose mask is the left half of its box, and a crowd. Then an empty blue one.
    input_fn = load(V1 / "train", use_instance_mask=True, mean=(0, 0, 0), stddev=(1, 1, 1))
    (red, labels), (blue, empty) = examples(input_fn("eval"), 2)
    assert (red["source_ids"], blue["source_ids"], input_fn.num_classes) == (7, 8, 4)
    np.testing.assert_allclose([red["images"][9, 9], blue["images"][9, 9]], [[1, 0, 0], [0, 0, 1]], atol=1e-6)
    assert labels["groundtruth_boxes"][:2].tolist() == [[0.25, 0.25, 0.75, 0.75], [0, 0, 0.25, 0.25]]
    assert labels["groundtruth_classes"][:3, 0].tolist() == [3, 1, -1]
    assert labels["groundtruth_is_crowd"][:2, 0].tolist() == [0, 1]
    assert labels["groundtruth_masks"][0, 9, [5, 13]].tolist() == [1, 0]
    assert empty["num_groundtruth_labels"] == 0


@pytest.mark.skipif(not hasattr(tf.keras, "ops"), reason="Keras 2's optimizers have other variables")
@pytest.mark.parametrize("version", [V1, V2], ids=["1", "2"])
def test_each_version_of_a_resumed_run(tmp_path, version):
    # A dense layer with the kernel [[2]] and the bias [3], and then its optimizer's step and learning rate.
    shutil.copy(version / "resume.npz", tmp_path)
    model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    step = tfinput.Resume(tmp_path, model).step
    assert model(np.ones((1, 1))).numpy().tolist() == [[5]]
    assert (step, model.optimizer.iterations.numpy(), model.optimizer.learning_rate.numpy()) == (7, 7, 0.25)
    in_order = numbered.load(numbered.write(tmp_path, [10]), shuffle=False)
    assert numbered.column(in_order(start_step=step), steps=1) == [[8, 9, 0, 1]]


def test_version_2_of_a_resumed_run_knows_its_stream(tmp_path):
    # It read ten numbered records in order, four at a time.
    files, step = numbered.write(tmp_path, [10]), tfinput.checkpoint_step(V2)
    with pytest.raises(tfinput.ConfigError, match=r"repeated.\nbatch_size was 4, .*\{0: 4, 7: 2\}.\nIf"):
        numbered.load(files, shuffle=False, batch_size=2)(start_step=step)


def test_version_1_dictionaries(tmp_path):
    # Fitted on "goal goal match" (sport), "tax match" (money) and "goal" (sport).
    (tmp_path / "a.csv").write_text("text,topic\ntax goal other,money\n")
    documents = tfinput.Documents().input("text", "bow", weighting="tfidf").output("topic", "label")
    input_fn = documents.build({"eval": tmp_path / "a.csv"}, 1, dictionaries=V1 / "dictionaries.json")
    features, labels = next(iter(input_fn("eval")))
    weights = np.array([0, np.log(4 / 3) + 1, 0, np.log(4 / 2) + 1])
    np.testing.assert_allclose(features["text"][0], weights / np.linalg.norm(weights), rtol=1e-6)
    assert input_fn.dictionaries["topic"][int(labels["topic"][0])] == "money"
