import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.detection.records import SMALL, noise_image, record
from tfinput.detection.config import DetectionConfig

# An object and a crowd.
RECORD = record(
    noise_image(32, 48),
    [[4, 4, 20, 20], [0, 0, 9, 9]],
    [3, 5],
    np.ones((2, 32, 48)),
    "12345678901",
    is_crowd=[0, 1],
)
PARAMS = {**SMALL, "learning_rate": 0.1, "batch_size": 8, "noise_probability": 0}


def parsed(mode, params, count=1, **arguments):
    records = tf.data.Dataset.from_tensors(RECORD).repeat(count)
    return list(
        records.map(
            lambda value: tfinput.dataset_parser(value, mode, params, True, **arguments)
        ).as_numpy_iterator()
    )


def test_training_draws_afresh_each_time_and_follows_the_seed():
    first, second = (parsed("train", PARAMS, 12, seed=0) for _ in range(2))
    tf.nest.map_structure(np.testing.assert_array_equal, first, second)
    assert {round(float(labels["gt_boxes"][0, 1])) for _, labels in first} == {8, 56}
    assert len({labels["score_targets_2"].tobytes() for _, labels in first}) == 12
    features, labels = first[0]
    assert (features["source_ids"], features["images"].shape) == (12345678901, (64, 96, 3))
    assert labels["gt_classes"][:2, 0].tolist() == [3, -1]
    assert labels["cropped_gt_masks"].shape == (6, 18, 18)


def test_a_seeded_dataset_draws_afresh_in_each_epoch():
    records = tf.data.Dataset.from_tensors(RECORD)
    dataset = records.map(lambda value: tfinput.dataset_parser(value, "train", PARAMS, True, seed=5))
    assert len({next(dataset.as_numpy_iterator())[1]["score_targets_2"].tobytes() for _ in range(2)}) == 2


def test_other_modes_give_a_dict_with_optional_labels():
    [example] = parsed("eval", PARAMS, regenerate_source_id=True)
    assert example["features"].keys() == {"source_ids", "images", "image_info"}
    assert example["features"]["source_ids"] != 12345678901
    assert example["labels"]["groundtruth_classes"][:3, 0].tolist() == [3, 5, -1]
    assert example["labels"]["groundtruth_is_crowd"][:3, 0].tolist() == [0, 1, 0]
    assert parsed("infer", {**PARAMS, "include_groundtruth_in_features": False})[0].keys() == {"features"}


def test_keys_that_detection_gained_later_mean_nothing_to_it():
    released = """
        image_size dtype mean stddev visualize_images_summary regenerate_source_id num_classes use_category
        skip_crowd_during_training max_num_instances gt_mask_size include_groundtruth_in_features eval_targets
        min_level max_level num_scales aspect_ratios anchor_scale anchor_targets rpn_positive_overlap
        rpn_negative_overlap rpn_batch_size_per_im rpn_fg_fraction augment_input_data horizontal_flip_probability
        vertical_flip_probability noise_probability noise_stddev scale_range brightness contrast saturation
    """.split()  # noqa: SIM905
    others = dict.fromkeys(DetectionConfig.model_fields.keys() - set(released), "the trainer's own")
    assert parsed("eval", {**PARAMS, **others})[0]["features"]["images"].shape == (64, 96, 3)
    for key in set(released) - {"regenerate_source_id"}:
        with pytest.raises(tfinput.ConfigError, match=f"params: {key}"):
            tfinput.dataset_parser(RECORD, "train", {key: "wrong"}, False)


def test_a_wrong_value_is_named():
    with pytest.raises(tfinput.ConfigError, match="params: rpn_fg_fraction"):
        parsed("train", {"rpn_fg_fraction": 2})
