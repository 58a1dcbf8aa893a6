"""COCO annotations and images to TFRecord shards and their manifest."""

import hashlib
import json
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import msgspec
from pycocotools import mask as coco_mask

from tfinput.coco import masks, tfrecord
from tfinput.detection import schema
from tfinput.pipeline import manifest

PathLike = str | os.PathLike[str]


def convert(annotations: PathLike, images: PathLike, output_prefix: PathLike, *, shards: int = 1) -> None:
    """Writes `output_prefix`-0000i-of-0000N.tfrecord and `output_prefix`.manifest.json."""
    document = json.loads(Path(annotations).read_bytes())
    entries, by_image = document["images"], defaultdict(list)
    for annotation in document["annotations"]:
        by_image[annotation["image_id"]].append(annotation)
    names = {category["id"]: category["name"] for category in document["categories"]}
    Path(output_prefix).parent.mkdir(parents=True, exist_ok=True)
    written = []
    for number in range(shards):
        path, offsets = Path(manifest.shard_path(os.fspath(output_prefix), number, shards)), []
        with path.open("w+b") as file:
            for entry in entries[len(entries) * number // shards : len(entries) * (number + 1) // shards]:
                offsets.append(file.tell())
                file.write(_record(entry, by_image[entry["id"]], names, Path(images)))
            size = file.tell()
            written.append(
                manifest.Shard(path.name, size, manifest.fingerprint(file, offsets, size), offsets)
            )
    groups = [by_image[entry["id"]] for entry in entries]
    counts = Counter(annotation["category_id"] for annotation in document["annotations"])
    facts = schema.ImageFacts(
        [entry["height"] for entry in entries],
        [entry["width"] for entry in entries],
        [len(group) for group in groups],
        [sum(a["iscrowd"] for a in group) for group in groups],
        [sorted({a["category_id"] for a in group if not a["iscrowd"]}) for group in groups],
    )
    content = schema.Content(
        num_objects=sum(facts.objects),
        num_classes=max(names) + 1,
        categories=[schema.Category(id_, id_, name, counts[id_]) for id_, name in names.items()],
        max_height=max(facts.heights),
        max_width=max(facts.widths),
        max_objects=max(facts.objects),
        objects_without_mask=0,
        report={},
        images=facts,
    )
    result = manifest.Manifest(
        task="detection", num_records=len(entries), content=msgspec.to_builtins(content), shards=written
    )
    Path(f"{output_prefix}{manifest.SUFFIX}").write_bytes(msgspec.json.encode(result))


def _record(entry: dict[str, Any], objects: list[Any], names: dict[int, str], images: Path) -> bytes:
    data, height, width = (images / entry["file_name"]).read_bytes(), entry["height"], entry["width"]
    drawn = [
        masks.decode(
            masks.draw(shape, height, width)
            if isinstance(shape := a["segmentation"], list)
            else coco_mask.frPyObjects(shape, height, width)
        )
        for a in objects
    ]
    tiles = [schema.encode_tile(mask) for mask in drawn]
    boxes = [
        (y / height, x / width, (y + h) / height, (x + w) / width)
        for x, y, w, h in (a["bbox"] for a in objects)
    ]
    features = {
        schema.VERSION: tfrecord.int_feature([schema.RECORD_VERSION]),
        schema.ENCODED: tfrecord.bytes_feature([data]),
        schema.FORMAT: tfrecord.bytes_feature([b"jpeg"]),
        schema.FILENAME: tfrecord.bytes_feature([entry["file_name"].encode()]),
        schema.SOURCE_ID: tfrecord.bytes_feature([str(entry["id"]).encode()]),
        schema.HEIGHT: tfrecord.int_feature([height]),
        schema.WIDTH: tfrecord.int_feature([width]),
        schema.SHA256: tfrecord.bytes_feature([hashlib.sha256(data).hexdigest().encode()]),
        **{key: tfrecord.float_feature([box[i] for box in boxes]) for i, key in enumerate(schema.BOX)},
        schema.LABEL: tfrecord.int_feature([a["category_id"] for a in objects]),
        schema.CLASS_TEXT: tfrecord.bytes_feature(names[a["category_id"]].encode() for a in objects),
        schema.AREA: tfrecord.float_feature([a["area"] for a in objects]),
        schema.IS_CROWD: tfrecord.int_feature([a["iscrowd"] for a in objects]),
        schema.MASK: tfrecord.bytes_feature(map(masks.encode_png, drawn)),
        schema.TILE: tfrecord.bytes_feature(tile.png for tile in tiles),
        schema.TILE_TOP: tfrecord.int_feature([tile.top for tile in tiles]),
        schema.TILE_LEFT: tfrecord.int_feature([tile.left for tile in tiles]),
    }
    return tfrecord.frame(tfrecord.example(features))
