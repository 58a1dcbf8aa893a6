"""The peers' sides of benchmarks.vision. Each runs in an environment of its own."""

import os
import random
from collections.abc import Iterator

from benchmarks.harness import Side, scaled, steady

BATCH_SIZE, YOLO_BATCH_SIZE = 4, 16
MEAN, STDDEV = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def garden(recipe: str, records: str, examples: int) -> Side:
    """It reads our records, whose full-size PNG masks are the Object Detection API's."""
    # The allocator that tfinput asks for.
    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
    import tensorflow as tf
    from official.vision.dataloaders import maskrcnn_input, retinanet_input, tf_example_decoder

    shared = {"aspect_ratios": [0.5, 1.0, 2.0], "aug_rand_hflip": True, "dtype": "float32"}
    if recipe == "retinanet":
        parser = retinanet_input.Parser(
            [640, 640], 3, 7, 3, anchor_size=4.0, match_threshold=0.5, unmatched_threshold=0.4, **shared
        )
    else:
        size, low, high = ([1024, 1024], 0.1, 2.0) if recipe == "jitter" else ([832, 1344], 1.0, 1.0)
        parser = maskrcnn_input.Parser(
            size, 2, 6, 1, anchor_size=8.0, include_mask=True, aug_scale_min=low, aug_scale_max=high, **shared
        )
    decoder = tf_example_decoder.TfExampleDecoder(include_mask=recipe != "retinanet")
    parse = parser.parse_fn(True)
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{records}*.tfrecord")).repeat()
    parsed = records.map(lambda record: parse(decoder.decode(record)), num_parallel_calls=tf.data.AUTOTUNE)
    batches = iter(parsed.batch(BATCH_SIZE, drop_remainder=True).prefetch(2))
    return steady(batches.__next__, scaled(examples, 1 / BATCH_SIZE), BATCH_SIZE)


def dali(recipe: str, folder: str, examples: int) -> Side:
    """It reads the JPEG files, and its batches stay in its own buffers, with no copy into a framework's."""
    import numpy as np
    from nvidia.dali import fn, pipeline_def, types

    size = [832, 1344] if recipe == "boxes" else [640, 640]

    @pipeline_def(batch_size=BATCH_SIZE, num_threads=len(os.sched_getaffinity(0)), device_id=None, seed=0)
    def pipeline() -> tuple[object, ...]:
        files, boxes, labels = fn.readers.coco(
            file_root=f"{folder}/images",
            annotations_file=f"{folder}/annotations.json",
            ltrb=True,
            ratio=True,
            include_iscrowd=False,
            shuffle_after_epoch=True,
        )
        flip = fn.random.coin_flip()
        images = fn.resize(fn.decoders.image(files), size=size, mode="not_larger")
        boxes = fn.bb_flip(boxes, ltrb=True, horizontal=flip)
        shown = fn.cast(images.shape()[1::-1], dtype=types.FLOAT) / np.float32(size[::-1])
        boxes *= fn.cat(shown, shown)
        images = fn.crop_mirror_normalize(
            images,
            crop=size,
            crop_pos_x=0,
            crop_pos_y=0,
            out_of_bounds_policy="pad",
            mirror=flip,
            mean=[255 * each for each in MEAN],
            std=[255 * each for each in STDDEV],
            output_layout="HWC",
        )
        if recipe == "retinanet":
            return images, *fn.box_encoder(
                boxes, labels, anchors=_retinanet_anchors(), criteria=0.5, offset=True
            )
        return images, *(fn.pad(each, axes=[0], shape=[100], fill_value=-1) for each in (boxes, labels))

    built = pipeline()
    built.build()
    return steady(built.run, scaled(examples, 1 / BATCH_SIZE), BATCH_SIZE)


def _retinanet_anchors() -> list[float]:
    """Returns the 76,725 anchors of a 640x640 image, as fractions (x1, y1, x2, y2) one after another."""
    import numpy as np

    sides = np.array([[(r**0.5, r**-0.5) for r in (0.5, 1, 2)]]) * 4 * 2 ** (np.arange(3) / 3)[:, None, None]
    half, levels = sides.reshape(-1, 2) / 2, []
    for cells in (80, 40, 20, 10, 5):
        centres = np.indices((cells, cells)).reshape(2, -1).T[:, None, ::-1] + 0.5
        levels.append(np.concatenate([centres - half, centres + half], axis=-1).ravel() / cells)
    return np.concatenate(levels).tolist()


def ultralytics(folder: str, caches: bool, examples: int) -> Side:
    """Does the work of one of its loader's workers: the default recipe at 640."""
    from ultralytics.cfg import get_cfg
    from ultralytics.data import YOLODataset

    data = {"names": {label: str(label) for label in range(91)}, "channels": 3}
    dataset = YOLODataset(
        img_path=f"{folder}/images",
        data=data,
        imgsz=640,
        batch_size=YOLO_BATCH_SIZE,
        hyp=get_cfg(),
        cache=caches and "ram",
    )
    assert len(dataset) > 10 * dataset.max_buffer_length, "it would keep most images decoded"
    assert not caches or all(image is not None for image in dataset.ims), "it has too little memory to cache"

    def batches() -> Iterator[dict]:
        while True:
            order = random.sample(range(len(dataset)), len(dataset))
            for first in range(0, len(order) - YOLO_BATCH_SIZE + 1, YOLO_BATCH_SIZE):
                yield dataset.collate_fn([dataset[index] for index in order[first : first + YOLO_BATCH_SIZE]])

    return steady(batches().__next__, scaled(examples, 1 / YOLO_BATCH_SIZE), YOLO_BATCH_SIZE)
