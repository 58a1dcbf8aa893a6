"""Writes detection records as another converter would: no manifest, and full-size PNG masks."""

import io

import numpy as np
import tensorflow as tf
from PIL import Image

import tfinput

SMALL = {
    "image_size": (64, 96),
    "max_level": 4,
    "anchor_scale": 4,
    "max_num_instances": 6,
    "gt_mask_size": 14,
}


def png(pixels):
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, "PNG")
    return data.getvalue()


def record(image, boxes=(), labels=None, masks=None, source_id="1", **lists):
    """`boxes` are in pixels. `lists` adds integer lists under image/object/."""
    boxes = np.reshape(boxes, (-1, 4)) / np.tile(image.shape[:2], 2)
    example = tf.train.Example()
    feature = example.features.feature
    feature["image/encoded"].bytes_list.value.append(png(image))
    feature["image/source_id"].bytes_list.value.append(source_id.encode())
    for side, values in zip(("ymin", "xmin", "ymax", "xmax"), boxes.T, strict=True):
        feature[f"image/object/bbox/{side}"].float_list.value.extend(values)
    feature["image/object/class/label"].int64_list.value.extend(
        [1] * len(boxes) if labels is None else labels
    )
    for key, values in lists.items():
        feature[f"image/object/{key}"].int64_list.value.extend(values)
    if masks is not None:
        feature["image/object/mask"].bytes_list.value.extend(png(mask.astype(np.uint8)) for mask in masks)
    return example.SerializeToString()


def noise_image(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def write(folder, records):
    path = folder / "data.tfrecord"
    with tf.io.TFRecordWriter(str(path)) as writer:
        for each in records:
            writer.write(each)
    return path


def load(files, **keys):
    usual = {"batch_size": 2, "shuffle": False, "allow_overlap": True, "cache_pixels": False, **SMALL}
    return tfinput.load({"task": "detection", "files": files, **usual, **keys})


def examples(dataset, count):
    return list(dataset.unbatch().take(count).as_numpy_iterator())
