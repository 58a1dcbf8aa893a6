import keras
import pytest
import tensorflow as tf

import tfinput
from tests.detection import records
from tests.pipeline import numbered


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return numbered.write(tmp_path_factory.mktemp("records"), [4])


def load(files, compute):
    def parse(record, mode, seed):
        return {"value": compute(tf.strings.to_number(record), seed)}, {}

    return numbered.load(files, task=parse, shuffle=False)


def from_a_generator():
    generator = tf.random.Generator.from_seed(1)
    return lambda number, seed: generator.normal([])


def from_a_layer():
    layer = keras.layers.RandomFlip()
    return lambda number, seed: layer(tf.fill([2, 2, 3], number), training=True)


def from_a_counter():
    counter = tf.Variable([0, 0], dtype=tf.int64)
    next_seed = tf.function(lambda: counter.assign_add([0, 1]))
    draw = tf.function(lambda seed: tf.random.stateless_uniform([], seed))
    return lambda number, seed: draw(next_seed() + 1)


def in_a_branch_of_a_loop_of_a_call():
    @tf.function
    def nested(number):
        for _ in tf.range(number):
            if number > 1:
                number += tf.random.normal([], seed=3)
        return number

    return lambda number, seed: nested(number)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: lambda number, seed: tf.image.random_brightness(number, 0.1), "op RandomUniform"),
        (lambda: lambda number, seed: tf.random.shuffle([number, 1.0]), "op RandomShuffle"),
        (in_a_branch_of_a_loop_of_a_call, "op RandomStandardNormal"),
        (from_a_generator, "tf.random.Generator"),
        (from_a_counter, "a variable that it changes"),
        (from_a_layer, ""),
    ],
)
def test_a_stateful_draw_in_parse_is_refused(files, make, cause):
    with pytest.raises(tfinput.ConfigError, match=f"^parse draws .*{cause}.*tf.random.stateless_"):
        load(files, make())()


def test_state_that_is_not_random_is_allowed_beside_stateless_draws(files):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 2], [10.0, 20.0]), 0.0)
    calls, idle = tf.Variable(0), keras.layers.Dropout(0.5)

    def compute(number, seed):
        calls.assign_add(1)
        tf.debugging.assert_non_negative(number)
        draw = tf.image.stateless_random_flip_left_right(tf.ones([1, 1, 1]), seed)[0, 0, 0]
        doubled = tf.ensure_shape(tf.py_function(lambda x: 2 * x, [number], tf.float32), [])
        return idle(table.lookup(tf.cast(number, tf.int32)) + doubled, training=False) * draw

    assert numbered.column(load(files, compute)(), "value", 1) == [[0, 12, 24, 6]]


def test_a_stateful_draw_in_finish_is_refused(files):
    class Noisy(tfinput.Task):
        parse = staticmethod(numbered.parse)

        def finish(self, features, labels):
            return {"draw": tf.nn.dropout(features["draw"], 0.5)}, labels

    with pytest.raises(tfinput.ConfigError, match=r"^finish draws .* a seed that parse returns"):
        numbered.load(files, task=Noisy)()


def test_a_stateful_draw_in_a_transform_is_refused(drawn):
    layer = getattr(keras.layers, "RandAugment", keras.layers.RandomFlip)()

    def transform(sample, seed):
        image = layer(tf.cast(sample.image, tf.float32), training=True)
        return sample.replace(image=tf.cast(image, tf.uint8))

    with pytest.raises(tfinput.ConfigError, match=r"^transform draws random numbers"):
        records.load(drawn / "train", transform=transform)()


def test_tensors_are_compared_by_value_in_a_graph_such_as_estimator_s(files):
    def is_two(number, seed):
        return tf.cast(number == 2, tf.int32)

    input_fn = load(files, is_two)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        features, _ = session.run(tf.compat.v1.data.make_one_shot_iterator(input_fn()).get_next())
    assert features["value"].tolist() == [0, 0, 1, 0]
