"""Drawn triangles whose pixels tell where they are: each is alone in the colour channel that its label names."""

import json

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

import tfinput
from tfinput.ingest.convert import convert

NAMES = ["nose", "left_eye", "right_eye"]
BYTES = {"dtype": "uint8", "noise_probability": 0, "anchor_targets": "none"}
EVERY_LABEL = {"use_instance_mask": True, "mask_stride": 1, "use_keypoints": True, "gt_mask_size": 28}


def write_shapes(folder, count=16, names=NAMES, name="shapes"):
    """Returns the prefix of converted records. Image n has the id n, and its triangles do not overlap."""
    rng, images, annotations = np.random.default_rng(0), [], []
    for number in range(count):
        height, width = sorted(rng.integers(70, 130, 2).tolist(), reverse=number % 4 == 3)
        pixels, cell = np.zeros((height, width, 3), np.uint8), np.array([width, height]) // 2
        for channel, quarter in enumerate(rng.permutation(4)[: 3 if number != 5 else 0]):
            start = cell * divmod(quarter, 2) + rng.integers(0, 4, 2)
            corners = start + (cell - rng.integers(4, 9, 2)) * np.array([[0, 0], [1, 0], [0, 1]])
            [rle] = coco_mask.frPyObjects([corners.ravel().tolist()], height, width)
            pixels[..., channel] = 255 * coco_mask.decode(rle)
            points = (corners + corners.mean(axis=0)) / 2
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": channel + 1,
                    "bbox": coco_mask.toBbox(rle).tolist(),
                    "area": float(coco_mask.area(rle)),
                    "segmentation": [corners.ravel().tolist()],
                    "keypoints": [value for point in points.tolist() for value in (*point, 2)],
                }
            )
        Image.fromarray(pixels).save(folder / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "height": height, "width": width})
    categories = [
        {"id": n, "name": colour, "keypoints": names} for n, colour in enumerate(("red", "green", "blue"), 1)
    ]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "shapes.json").write_text(json.dumps(document))
    convert(folder / "shapes.json", folder, folder / name)
    return str(folder / name)


def load(files, **keys):
    usual = {
        "batch_size": 4,
        "image_size": (96, 128),
        "max_num_instances": 40,
        "allow_overlap": True,
        "cache_pixels": False,
        **BYTES,
    }
    return tfinput.load({"task": "detection", "files": files, **usual, **keys})


def grown(mask, by):
    height, width = mask.shape
    padded = np.pad(mask, by)
    return np.any(
        [padded[y : y + height, x : x + width] for y, x in np.ndindex(2 * by + 1, 2 * by + 1)], axis=0
    )


def core(mask, by):
    return ~grown(~mask, by)


def extent(mask):
    points = np.argwhere(mask)
    return np.concatenate([points.min(axis=0), points.max(axis=0) + 1])


def assert_labels_fit(image, labels, *, fitted):
    """Checks one example of EVERY_LABEL against its 0..255 pixels. `fitted` boxes must hug their masks."""
    # Mixup leaves an object at least about a third of its strength.
    lit, classes = image > 50, labels["gt_classes"][:, 0].astype(int)
    masks, count = labels["gt_instance_masks"].astype(bool), (classes > 0).sum()
    assert not masks[count:].any()
    assert all((labels[key][count:] == -1).all() for key in ("gt_boxes", "gt_keypoints", "cropped_gt_masks"))
    for channel in range(3):
        labelled = masks[classes == channel + 1].any(axis=0)
        # Enlarging dims an edge, too.
        assert (image[core(labelled, 1), channel] > 25).all(), "a mask on no object"
        assert (core(lit[..., channel], 1) & ~grown(labelled, 1)).sum() <= 4, "an object with no mask"

    for row in range(count):
        box, mask, points = labels["gt_boxes"][row], masks[row], labels["gt_keypoints"][row]
        assert (box >= 0).all() and (box[2:] <= mask.shape).all() and (box[2:] > box[:2]).all()
        if mask.any():
            slack = (extent(mask) - box) * [1, 1, -1, -1]
            assert slack.min() >= -1 and (not fitted or slack.max() <= 1)
        else:
            assert (box[2:] - box[:2]).min() < 3 or not fitted, "a hidden object is still there"
        if (box[2:] - box[:2]).min() > 14:
            y, x = (np.linspace(box[axis] + 0.5, box[axis + 2] - 0.5, 28).astype(int) for axis in (0, 1))
            assert (mask[y][:, x] == (labels["cropped_gt_masks"][row, 2:-2, 2:-2] > 0.5)).mean() > 0.85
        for y, x, visibility in points:
            place = min(int(y), mask.shape[0] - 1), min(int(x), mask.shape[1] - 1)
            if visibility == 0:
                assert y == x == 0
            elif visibility == 2:
                assert grown(mask, 1)[place]
            else:
                assert not mask[place] and masks[:, place[0], place[1]].any(), "only a paste hides a point"
        if points[:, 2].all():
            left, right = points[1:, :2] - points[0, :2]
            assert left[1] * right[0] - left[0] * right[1] > 0, "left and right have changed sides"
    return count
