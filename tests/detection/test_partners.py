"""A stream with partners is the same on any number of workers, and through bad records, restarts and mixtures."""

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.detection import records
from tests.detection.records import noise_image, record
from tests.detection.shapes import load
from tfinput.pipeline.input_fn import Request
from tfinput.plan.plan import Worker

# At this scale a mosaic shows all of its four images.
WHOLE_MOSAICS = {"mosaic_probability": 1, "scale_range": (0.25, 0.25), "image_size": 32}


def numbered(folder, count=24, spoil=lambda number, made: made):
    """Record n has the id n, and one object, whose label is n + 1."""
    folder.mkdir(exist_ok=True)
    mask = np.zeros((1, 32, 32), bool)
    mask[:, 8:24, 8:24] = True
    made = [
        record(noise_image(32, 32, n), [8, 8, 24, 24], [n + 1], mask, source_id=str(n)) for n in range(count)
    ]
    return records.write(folder, map(spoil, range(count), made))


def compact(input_fn, count, **request):
    """Returns that many unfinished batches, with the error in the place of one that fails."""
    batches, found = iter(input_fn.batches(Request("train", finished=False, **request))), []
    for _ in range(count):
        try:
            found.append(tf.nest.map_structure(np.asarray, next(batches)))
        except tf.errors.InvalidArgumentError as error:
            found.append(error)
    return found


def drawn_on(labels):
    """Returns the records that each row shows."""
    return [{int(label) - 1 for label in row[:, 0] if label > 0} for row in labels["gt_classes"]]


@pytest.mark.integration
@pytest.mark.oldest_too
def test_replicas_with_less_than_a_group_get_their_part_of_the_same_stream(tmp_path):
    keys = {"mosaic_probability": {0: 0.7, 3: 0}, "mixup_probability": 0.5, "scale_range": (0.5, 1.5)}
    input_fn = load(numbered(tmp_path), **keys, image_size=32, batch_size=12, partner_group=4, num_epochs=2)
    steps = list(input_fn().as_numpy_iterator())
    assert len(steps) == 4
    # Each worker has a group and a half, and each replica three quarters of one.
    parts = [
        list(
            input_fn(input_context=tf.distribute.InputContext(2, worker, 4), start_step=1).as_numpy_iterator()
        )
        for worker in range(2)
    ]
    for number, step in enumerate(steps[1:]):
        replicas = [part[2 * number + replica] for part in parts for replica in range(2)]
        joined = tf.nest.map_structure(lambda *rows: np.concatenate(rows), *replicas)
        tf.nest.map_structure(np.testing.assert_array_equal, joined, step)


@pytest.mark.integration
@pytest.mark.parametrize("streaming", [False, True])
def test_partners_are_a_row_s_group_through_a_ramp(tmp_path, streaming):
    input_fn = load(numbered(tmp_path), **WHOLE_MOSAICS, batch_size={0: 4, 2: 12}, streaming=streaming)
    steps = compact(input_fn, 4)
    for features, labels in steps:
        groups = features["source_ids"].reshape(-1, 4).repeat(4, axis=0)
        assert drawn_on(labels) == list(map(set, groups.tolist()))
    second = compact(input_fn, 4, worker=Worker(1, 2, 2))
    for (_, whole), (_, half) in zip(steps, second, strict=True):
        np.testing.assert_array_equal(np.split(whole["boxes"], 2)[1], half["boxes"])


@pytest.mark.integration
def test_a_default_group_lies_in_one_lane_and_another_may_span_them(tmp_path):
    files, keys = numbered(tmp_path), {**WHOLE_MOSAICS, "batch_size": 8, "streaming": "blocks"}
    input_fn = load(files, **keys, lanes=2)
    for (_, whole), (features, half) in zip(
        compact(input_fn, 3), compact(input_fn, 3, worker=Worker(1, 2, 2)), strict=True
    ):
        assert drawn_on(whole)[4:] == drawn_on(half) == [set(features["source_ids"].tolist())] * 4
    [(_, whole)], [(_, half)] = (
        compact(load(files, **keys, lanes=2, partner_group=8), 1, worker=worker)
        for worker in (Worker(), Worker(1, 2, 2))
    )
    assert drawn_on(whole)[4:] == drawn_on(half)


def with_a_damaged_mask(number, made):
    example = tf.train.Example.FromString(made)
    if number == 5:
        masks = example.features.feature["image/object/mask"].bytes_list.value
        masks[0] = masks[0][:40]
    return example.SerializeToString()


@pytest.mark.integration
def test_a_bad_record_costs_one_step_or_is_replaced_for_all_its_partners(tmp_path):
    files = numbered(tmp_path, spoil=with_a_damaged_mask)
    keys = {**WHOLE_MOSAICS, "shuffle": False, "use_instance_mask": True, "gt_mask_size": 4}
    found = compact(load(files, **keys), 6, worker=Worker(0, 1, 2))
    assert all("record 5" in str(error) for error in found[2:4])
    assert [each[0]["source_ids"].tolist() for each in found[:2] + found[4:]] == [
        [0, 1],
        [2, 3],
        [8, 9],
        [10, 11],
    ]

    skipping = load(files, **keys, skip_bad_records=True)
    (_, whole), (_, half) = compact(skipping, 2)[1], compact(skipping, 2, worker=Worker(1, 2, 2))[1]
    assert drawn_on(whole) == [{4, 6, 7}] * 4
    np.testing.assert_array_equal(whole["boxes"][2:], half["boxes"])


@pytest.mark.integration
def test_a_schedule_counts_the_mixture_s_steps(tmp_path):
    files = numbered(tmp_path)
    keys = {**WHOLE_MOSAICS, "finish_on": "device"}
    mixture = tfinput.mix(
        {
            "ending": load(files, **keys | {"mosaic_probability": {0: 1, 8: 0}}),
            "plain": load(files, **keys | {"mosaic_probability": 0}, batch_size=3),
        }
    )
    counts = {}
    for step, batch in enumerate(mixture(start_step=2).take(12), 2):
        features, labels = mixture.finish(*batch)
        if features["task_id"][0, 0] == 0:
            counts[step] = int((labels["ending.gt_classes"][0].numpy() > 0).sum())
    assert counts == {step: 4 if step < 8 else 1 for step in counts} and set(counts.values()) == {1, 4}


@pytest.mark.integration
def test_groups_that_cannot_work_are_named(tmp_path):
    files = numbered(tmp_path)
    with pytest.raises(tfinput.ConfigError, match=r"must divide every batch size.*\[1, 2, 3, 6\]"):
        load(files, **WHOLE_MOSAICS, batch_size=6, partner_group=4)()
    with pytest.raises(tfinput.ConfigError, match=r"no example can have a partner.*partner_group: 1"):
        load(files, **WHOLE_MOSAICS, batch_size={0: 2, 5: 3})()
    [(_, labels)] = compact(load(files, **WHOLE_MOSAICS, batch_size=17), 1)
    assert {len(shown) for shown in drawn_on(labels)} == {4}
    [(features, labels)] = compact(load(files, **WHOLE_MOSAICS, mixup_probability=1, partner_group=1), 1)
    assert drawn_on(labels) == [{each} for each in features["source_ids"].tolist()]

    input_fn = load(files, **WHOLE_MOSAICS, finish_on="device")
    half = tf.nest.map_structure(lambda rows: rows[2:], next(iter(input_fn())))
    with pytest.raises(tfinput.ConfigError, match="before it is split"):
        input_fn.finish(*half)
    any_size = tf.nest.map_structure(lambda rows: tf.TensorSpec([None, *rows.shape[1:]], rows.dtype), half)
    with pytest.raises(tf.errors.InvalidArgumentError, match="split_within_a_partner_group"):
        tf.function(input_fn.finish, input_signature=any_size)(*half)
