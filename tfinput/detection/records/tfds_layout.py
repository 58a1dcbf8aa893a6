"""Where a TensorFlow Datasets folder keeps its objects, as its coco and voc do."""

from typing import NamedTuple

from tfinput.errors import DataError
from tfinput.sources.tfrecord.tfds import TfdsSet

DIFFICULT = "objects/is_difficult"


class TfdsLayout(NamedTuple):
    """The class `names` of objects/label, the `bbox_format` of objects/bbox, and which other keys there are."""

    names: tuple[str, ...]
    bbox_format: str
    has_numeric_ids: bool
    has_float_areas: bool
    has_difficult: bool

    @classmethod
    def of(cls, data_set: TfdsSet) -> "TfdsLayout":
        features, names = data_set.features, data_set.class_names("objects/label")
        if not (names and "objects/bbox" in data_set.keys_of("BBoxFeature") and "image" in features):
            raise DataError(
                f"{data_set.folder} is not in the layout of coco or voc: it lacks image, objects/label or "
                "objects/bbox. A task of your own can read it, with file_format: tfds."
            )
        stated = features["objects/bbox"].connector.bbox_format
        dtypes = {
            key: features[key].connector.tf_dtype for key in ("image/id", "objects/area") if key in features
        }
        return cls(
            names,
            stated.value if stated else "REL_YXYX",
            has_numeric_ids="image/id" in dtypes and dtypes["image/id"].is_integer,
            has_float_areas="objects/area" in dtypes and dtypes["objects/area"].is_floating,
            has_difficult=DIFFICULT in features,
        )
