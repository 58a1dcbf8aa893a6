"""Mixtures of the built-in tasks, and the Keras example."""

import json
import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.text.samples import write_samples
from tfinput.ingest.convert import convert
from tfinput.ingest.synthetic import draw_dataset

pytestmark = pytest.mark.integration

ROOT = Path(__file__).parent.parent
CONFIG = str(ROOT / "configs/mixture.yaml")


def detection(name):
    # One level and no augmentation compile the quickest.
    small = {"image_size": [128, 192], "min_level": 5, "max_level": 5, "augment_input_data": False}
    return {"task": "detection", "files": f"data/{name}-*", "batch_size": 2, **small}


TASKS = {
    "boxes": detection("first"),
    "pairs": {
        "task": "pairs",
        "files": "data/mrpc/train.tsv",
        "columns": {"Quality": "label", "#1 String": "text_a", "#2 String": "text_b"},
        "vocab_path": "data/bert/vocab.txt",
        "do_lower_case": True,
        "max_len": 48,
        "length_buckets": [24],
        "batch_size": 4,
    },
    "names": {
        "task": "documents",
        "files": "data/ner/train.conll",
        "inputs": [
            {"field": "text", "processor": "tokenngrambow", "sequencer": {"column": 0}, "window_length": 12}
        ],
        "outputs": [
            {
                "name": "tags",
                "field": "text",
                "processor": "multilabeltags",
                "sequencer": {"column": 1},
                "window_length": 12,
            }
        ],
        "batch_size": 3,
    },
}


@pytest.fixture(scope="module", autouse=True)
def working_folder(tmp_path_factory):
    """Images 1 to 6 are data/first, and 101 and 102 data/second. data/renamed has another label map."""
    folder = tmp_path_factory.mktemp("mixed")
    write_samples(folder)
    convert(*draw_dataset(folder / "first", images=6), folder / "data/first")
    path, images = draw_dataset(folder / "second", images=2, seed=1)
    document = json.loads(path.read_text())
    for key, entries in (("id", document["images"]), ("image_id", document["annotations"])):
        for entry in entries:
            entry[key] += 100
    for name in ("second", "renamed"):
        path.write_text(json.dumps(document))
        convert(path, images, folder / "data" / name)
        document["categories"][0]["name"] = "wheel"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield


@pytest.fixture(scope="module")
def mixture():
    return tfinput.load(task="mixture", tasks=TASKS)


@pytest.fixture(scope="module")
def stream(mixture):
    return list(mixture().take(12).as_numpy_iterator())


def test_detection_pairs_and_documents_mix_and_each_keeps_its_own_batches(mixture, stream):
    alone = [task().as_numpy_iterator() for task in mixture.tasks.values()]
    assert {features["task_id"][0, 0] for features, _ in stream} == {0, 1, 2}
    for features, labels in stream:
        number = features["task_id"][0, 0]
        own_features, own_labels = next(alone[number])
        expected = {
            **own_features,
            **{f"{mixture.heads[number]}.{key}": own for key, own in own_labels.items()},
        }
        batch = {**features, **labels}
        assert expected.keys() < batch.keys()
        for key in batch.keys() - {"task_id"}:
            assert len(batch[key]) == (2, 4, 3)[number]
            np.testing.assert_array_equal(batch[key], expected.get(key, 0), key)


def test_they_finish_on_the_device_as_on_the_host(stream):
    on_device = tfinput.load(task="mixture", tasks=TASKS, finish_on="device")
    compact = on_device(start_step=2)
    finish = tf.function(on_device.finish, input_signature=compact.element_spec)
    for batch, expected in zip(compact.take(10), stream[2:], strict=True):
        tf.nest.map_structure(np.testing.assert_array_equal, finish(*batch), expected)


def test_a_sequence_s_mask_is_its_weight_only_on_its_own_steps(mixture):
    batches = mixture.for_keras(inputs=["task_id", "tags_mask"], outputs="names.tags").take(12)
    for x, y, weight in batches.as_numpy_iterator():
        np.testing.assert_array_equal(weight, y.any(axis=2))
        assert weight.any() == (x["task_id"][0, 0] == 2)


@pytest.mark.parametrize("finish_on", ["host", "device"])
def test_prediction_needs_no_training_files(mixture, finish_on):
    def own(record, mode, seed):
        return {"length": tf.strings.length(record["text"])}, {"label": record["label"]}

    mixture.tasks["names"].save_dictionaries("names.json")
    tasks = {name: {**task, "files": {"train": "absent.tsv"}} for name, task in TASKS.items()}
    tasks["own"] = {"task": own, "files": {"train": "absent.csv"}, "batch_size": 2}
    tasks["pairs"]["files"]["predict"] = TASKS["pairs"]["files"]
    keys = {"task": "mixture", "tasks": tasks, "eval_task": "pairs", "finish_on": finish_on}
    with pytest.raises(tfinput.DataError, match=r"No file matches absent\.tsv"):
        serving = tfinput.load(keys)
        serving.finish(next(iter(serving("predict"))))

    tasks["names"]["dictionaries"] = "names.json"
    serving = tfinput.load(keys)
    features, _ = serving.finish(next(iter(serving("predict"))))
    assert features.pop("length").numpy().tolist() == [0] * 4
    tf.nest.map_structure(
        np.testing.assert_array_equal, features, next(iter(mixture.evaluating("pairs")("predict")))
    )
    assert features["images"].shape == [4, 128, 192, 3]


def test_two_detection_sets_share_batches():
    tasks = {"first": detection("first"), "second": detection("second")}
    input_fn = tfinput.load(task="mixture", mix_by="example", tasks=tasks, finish_on="device", num_epochs=1)
    seen = np.concatenate([features["source_ids"] for features, _ in input_fn()])
    assert sorted(seen.ravel()) == [1, 2, 3, 4, 5, 6, 101, 101, 101, 102, 102, 102]
    assert input_fn.num_classes == 4


def test_detection_sets_that_name_a_label_differently_cannot_feed_one_head():
    tasks = {"first": detection("first"), "renamed": {**detection("renamed"), "head": "first"}}
    with pytest.raises(tfinput.ConfigError, match="label 1 as 'disc' from task 'first', but as 'wheel'"):
        tfinput.load(task="mixture", tasks=tasks)()


def test_mixed_by_example_the_eval_task_has_the_labels_that_training_gave_its_classes():
    tasks = {"first": detection("first"), "renamed": detection("renamed")}
    keys = {"finish_on": "device", "allow_overlap": True}
    joined = tfinput.load(task="mixture", mix_by="example", tasks=tasks, eval_task="renamed", **keys)
    alone = tfinput.load(tasks["renamed"], **keys)
    mixed, own = (
        each.finish(*next(iter(each("eval"))))[1]["groundtruth_classes"] for each in (joined, alone)
    )
    assert (joined.class_names[4], alone.class_names[1]) == ("wheel", "wheel") and 1 in own.numpy()
    np.testing.assert_array_equal(mixed, np.where(own == 1, 4, own))


def test_tables_mixed_by_example_share_one_dictionary_fitted_on_all():
    Path("a.csv").write_text("text,topic\n" + 6 * "goal,sport\n")
    Path("b.csv").write_text("text,topic\n" + 2 * "tax,money\n")
    documents = tfinput.Documents().input("text", "bow").output("topic", "label")
    members = {name: documents.build(f"{name}.csv", batch_size=12) for name in "ab"}
    input_fn = tfinput.mix(members, mix_by="example")
    features, labels = next(input_fn().as_numpy_iterator())
    words, topics = input_fn.dictionaries["text"], input_fn.dictionaries["topic"]
    rows = [
        (words[row.argmax()], topics[label])
        for row, label in zip(features["text"], labels["topic"], strict=True)
    ]
    assert sorted(rows) == 6 * [("goal", "sport")] + 6 * [("tax", "money")]


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(ROOT / "scripts/train_mixture.py"))


def test_both_losses_of_the_example_fall(example):
    losses = example["main"]([CONFIG, "--epochs", "4"])
    assert losses.keys() == {"paraphrase", "topic"}
    for before, after in losses.values():
        assert after < before / 3


def test_a_step_moves_the_encoder_and_the_drawn_head_but_not_the_idle_one(example):
    mixture = tfinput.load(CONFIG)
    model = example["build_model"](mixture)
    model.compile(keras.optimizers.SGD(0.1), model.loss)
    names, drawn = ("encoder", *mixture.heads), set()
    for x, y, weights in mixture.for_keras(inputs=[*example["INPUTS"], "task_id"]).take(6):
        head = mixture.heads[x.pop("task_id")[0, 0]]
        before = {name: model.get_layer(name).get_weights() for name in names}
        model.train_on_batch(x, y, sample_weight=weights)
        moved = {
            name
            for name in names
            if not all(map(np.array_equal, before[name], model.get_layer(name).get_weights()))
        }
        assert moved == {"encoder", head}
        drawn.add(head)
    assert drawn == set(mixture.heads)
