import keras
import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.pipeline import numbered


class Tags(tfinput.Task):
    """Record n has n tags, the first of which is the fill itself."""

    def __init__(self, **padding):
        self.padding = padding

    def parse(self, record, mode, seed):
        tags = tf.range(tf.strings.to_number(record, tf.int32))
        features = {"words": tfinput.Padded(tf.strings.as_string(tags), "<pad>"), "plain": tags + 1}
        boxes = tfinput.Padded(tf.ones([tf.size(tags), 2]))
        return features, {"tags": tfinput.Padded(tags, **self.padding), "boxes": boxes}


class FinishedTags(Tags):
    def parse(self, record, mode, seed):
        features, labels = super().parse(record, mode, seed)
        return {"plain": features["plain"]}, labels

    def finish(self, features, labels):
        return {"x": tf.cast(features["plain"], tf.float32)[..., None]}, {"tags": labels["tags"]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return numbered.write(tmp_path_factory.mktemp("records"), [3])


def test_it_sets_the_fill_and_a_static_shape(files):
    dataset = numbered.load(files, task=Tags(value=-100, shape=[3]))("eval")
    [(features, labels)] = dataset.as_numpy_iterator()
    assert dataset.element_spec[1] == {
        "tags": tf.TensorSpec([4, 3], "int32"),
        "boxes": tf.TensorSpec([4, None, 2]),
    }
    assert labels["tags"][:3].tolist() == [[-100, -100, -100], [0, -100, -100], [0, 1, -100]]
    assert features["words"][:2].tolist() == [[b"<pad>", b"<pad>"], [b"0", b"<pad>"]]
    assert features["plain"][:2].tolist() == [[0, 0], [1, 0]]


def test_a_label_s_padding_weighs_nothing_though_a_real_label_has_its_value(files):
    [(x, y, weights)] = numbered.load(files, task=Tags(value=0)).for_keras("eval").as_numpy_iterator()
    assert (x.keys(), y.keys()) == ({"words", "plain"}, {"tags", "boxes"})
    assert y["tags"].tolist() == [[0, 0], [0, 0], [0, 1]]
    assert weights["tags"].tolist() == [[0, 0], [1, 0], [1, 1]]
    assert weights["boxes"].tolist() == weights["tags"][..., None].tolist()


@pytest.mark.parametrize("finish_on", ["host", "device"])
def test_a_metric_leaves_the_padding_out(files, finish_on):
    input_fn = numbered.load(files, task=FinishedTags(value=-100), finish_on=finish_on)
    assert input_fn.finish(*next(iter(input_fn("eval"))))[1].keys() == {"tags"}
    x = keras.Input((None, 1))
    model = keras.Model(x, keras.layers.Dense(2, kernel_initializer="zeros")(x))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-100)
    model.compile("sgd", loss, weighted_metrics=["accuracy"])
    batches = input_fn.for_keras("eval", "x", "tags", model=model)
    assert model.evaluate(batches, verbose=0)[1] == pytest.approx(2 / 3)


def test_a_padded_label_that_finish_renames_is_refused_where_its_padding_would_weigh(files):
    class Renamed(FinishedTags):
        def finish(self, features, labels):
            return features, {"targets": labels["tags"], "boxes": labels["boxes"]}

    input_fn = numbered.load(files, task=Renamed(value=-100))
    assert input_fn().element_spec[1].keys() == {"targets", "boxes"}
    with pytest.raises(tfinput.ConfigError, match="Keep the name 'tags'"):
        input_fn.for_keras()


@pytest.mark.parametrize("finish_on", ["host", "device"])
def test_finish_may_turn_a_padded_label_into_one_of_another_shape(files, finish_on):
    class Heatmap(FinishedTags):
        def finish(self, features, labels):
            # It is as high as the batch's most boxes, by chance.
            heat = tf.reduce_sum(labels["boxes"], [1, 2])[:, None, None] * tf.ones([2, 1])
            return {"x": tf.zeros_like(heat)}, {"heat": heat}

    model = keras.Sequential([keras.Input((2, 1)), keras.layers.Activation("linear")])
    model.compile("sgd", "mae", jit_compile=True)
    input_fn = numbered.load(files, task=Heatmap, finish_on=finish_on)
    assert model.evaluate(input_fn.for_keras("eval", "x", "heat", model=model), verbose=0) == pytest.approx(2)


def test_in_a_mixture_the_padding_weighs_nothing_and_its_marks_stay_hidden(files):
    tasks = {"tags": numbered.load(files, task=Tags(value=-1)), "numbers": numbered.load(files)}
    mixture = tfinput.mix(tasks)
    assert mixture().element_spec[1].keys() == {"tags.tags", "tags.boxes", "numbers.parity"}
    drawn = set()
    for x, y, weights in mixture.for_keras().take(8).as_numpy_iterator():
        drawn.add(x["task_id"][0, 0])
        np.testing.assert_array_equal(weights["tags.tags"], (y["tags.tags"] >= 0) & (x["task_id"] == 0))
    assert drawn == {0, 1}


def test_a_tensor_larger_than_its_shape_is_named_and_never_cut(files):
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"record 2: its `tags` has the shape \[2\], more"
    ):
        list(numbered.load(files, task=Tags(shape=[1]))("eval"))


@pytest.mark.parametrize(
    ("padding", "message"),
    [({"shape": [2, 2]}, "cannot be padded to"), ({"value": 0.5}, "'tags' is int32, which cannot hold")],
)
def test_padding_that_cannot_be_is_refused(files, padding, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        numbered.load(files, task=Tags(**padding))()


@pytest.mark.parametrize("finish_on", ["host", "device"])
def test_finish_may_make_one_tensor_of_the_labels(files, finish_on):
    class Parity(tfinput.Task):
        parse = staticmethod(numbered.parse)

        def finish(self, features, labels):
            return features, labels["parity"]

    input_fn = numbered.load(files, task=Parity, finish_on=finish_on)
    assert input_fn.finish(*next(iter(input_fn("eval"))))[1].numpy().tolist() == [0, 1, 0, 0]


def test_a_subclass_may_use_any_other_name(files):
    class Pets(tfinput.Task):
        class_names = ("cat", "dog")
        config = open = bind = sampling = parser = attributes = label_weights = prefetch = "mine"

        def parse(self, record, mode, seed):
            return {"kinds": tf.constant(len(self.class_names))}, {"label": tf.constant(1)}

    mixture = tfinput.mix({name: numbered.load(files, task=Pets) for name in "ab"})
    x, _, _ = next(iter(mixture.for_keras()))
    assert x["kinds"].numpy().tolist() == [2] * 4
