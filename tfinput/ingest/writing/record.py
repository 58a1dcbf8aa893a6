"""One image and its objects as a detection record."""

from tfinput.ingest.images import masks
from tfinput.ingest.images.pictures import Picture
from tfinput.ingest.model.annotations import UNLABELLED, Item
from tfinput.ingest.model.values import Size
from tfinput.ingest.objects import Instance
from tfinput.ingest.writing.mask_png import encode_png
from tfinput.ingest.writing.tfrecord import bytes_feature, example, float_feature, int_feature
from tfinput.sources.tfrecord import schema

_NO_PATCH = schema.MaskPatch(b"", 0, 0)


def image_features(name: str, source_id: str, picture: Picture) -> dict[str, bytes]:
    """Returns what the records of every vision task say of their image."""
    return {
        schema.VERSION: int_feature([schema.RECORD_VERSION]),
        schema.ENCODED: bytes_feature([picture.data]),
        schema.FORMAT: bytes_feature([picture.format.encode()]),
        schema.FILENAME: bytes_feature([name.encode()]),
        schema.SOURCE_ID: bytes_feature([source_id.encode()]),
        schema.HEIGHT: int_feature([picture.stored_size[0]]),
        schema.WIDTH: int_feature([picture.stored_size[1]]),
        schema.SHA256: bytes_feature([picture.digest.encode()]),
    }


def encode_record(
    item: Item, picture: Picture, objects: list[Instance], *, with_masks: bool, num_keypoints: int = 0
) -> bytes:
    """Returns a serialized `tf.train.Example`. The objects are in the pixels of `picture.size`."""
    height, width = picture.size
    features = image_features(item.name, str(item.id), picture) | {
        schema.CAPTION: bytes_feature(caption.encode() for caption in item.captions),
        schema.LABEL: int_feature([each.category.label for each in objects]),
        schema.CLASS_TEXT: bytes_feature(each.category.name.encode() for each in objects),
        schema.AREA: float_feature([each.area for each in objects]),
        schema.IS_CROWD: int_feature([int(each.stated.is_crowd) for each in objects]),
    }
    # The keys go (ymin, xmin, ymax, xmax), and a box goes (x1, y1, x2, y2).
    for key, side, length in zip(schema.BOX, (1, 0, 3, 2), (height, width) * 2, strict=True):
        features[key] = float_feature([each.box[side] / length for each in objects])
    if any(each.stated.is_difficult for each in objects):
        features[schema.DIFFICULT] = int_feature([int(each.stated.is_difficult) for each in objects])
    if picture.stored_size != picture.size:
        features |= {
            key: int_feature([side]) for key, side in zip(schema.ORIGINAL_SIZE, picture.size, strict=True)
        }
    if num_keypoints:
        points = [point for each in objects for point in each.keypoints or [UNLABELLED] * num_keypoints]
        y_key, x_key, visibility_key = schema.KEYPOINT
        features[y_key] = float_feature([y / height for _, y, _ in points])
        features[x_key] = float_feature([x / width for x, _, _ in points])
        features[visibility_key] = int_feature([int(visibility) for _, _, visibility in points])
        features[schema.KEYPOINT_COUNT] = int_feature([num_keypoints] * len(objects))
    if with_masks:
        encoded = [_encode_mask(each.mask, picture.stored_size) for each in objects]
        features[schema.MASK] = bytes_feature(png for png, _ in encoded)
        features[schema.MASK_PATCH] = bytes_feature(patch.png for _, patch in encoded)
        features[schema.MASK_PATCH_TOP] = int_feature([patch.top for _, patch in encoded])
        features[schema.MASK_PATCH_LEFT] = int_feature([patch.left for _, patch in encoded])
    return example(features)


def _encode_mask(rle: masks.Rle | None, size: Size) -> tuple[bytes, schema.MaskPatch]:
    if rle is None:
        return b"", _NO_PATCH
    strip = masks.decode_strip(rle)
    if tuple(rle["size"]) != size:
        strip = masks.shrink(strip, size)
    patch = schema.encode_mask_patch(strip.pixels)
    return encode_png(strip), patch._replace(left=patch.left + strip.left)
