"""Scores a pretrained DETR twice: fed by a config with layout: detr, and by transformers' own image processor.

It needs torch, transformers, timm and scipy, and downloads the model.

    python scripts/score_detr.py configs/detr.yaml instances_val2017.json val2017
"""

import argparse
import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import AutoImageProcessor, DetrForObjectDetection

import tfinput

MODEL = "facebook/detr-resnet-50"


def to_torch(batch: dict[str, Any]) -> dict[str, torch.Tensor]:
    return {key: torch.tensor(tensor.numpy()) for key, tensor in batch.items()}


def loss_of(model: Any, features: dict[str, Any], labels: dict[str, Any]) -> torch.Tensor:
    """The model takes a dict of labels for each image, without padding."""
    inputs, labels = to_torch(features), to_torch(labels)
    rows = zip(labels["class_labels"], labels["boxes"], strict=True)
    targets = [{"class_labels": classes[classes > 0], "boxes": boxes[classes > 0]} for classes, boxes in rows]
    return model(inputs["pixel_values"], inputs["pixel_mask"], labels=targets).loss


def fed_by_tfinput(model: Any, input_fn: Any) -> Iterator[dict[str, Any]]:
    for batch in input_fn("predict"):
        features = to_torch(input_fn.finish(batch)[0])
        yield {**features, **model(features["pixel_values"], features["pixel_mask"])}


def score_with_image_processor(model: Any, annotations: str, images: Path) -> float:
    """Returns AP. Nothing here passes through tfinput."""
    processor, results = AutoImageProcessor.from_pretrained(MODEL), []
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(annotations)
        for entry in truth.imgs.values():
            image = Image.open(images / entry["file_name"]).convert("RGB")
            outputs = model(**processor(images=image, return_tensors="pt"))
            [found] = processor.post_process_object_detection(outputs, 0, [image.size[::-1]])
            rows = zip(*(found[key].tolist() for key in ("boxes", "labels", "scores")), strict=True)
            results += [
                {
                    "image_id": entry["id"],
                    "category_id": label,
                    "bbox": [x, y, x2 - x, y2 - y],
                    "score": score,
                }
                for (x, y, x2, y2), label, score in rows
            ]
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[0]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("annotations", help="the COCO file of the eval records")
    parser.add_argument("images", type=Path, help="the folder of its images")
    arguments = parser.parse_args()

    input_fn, model = tfinput.load(arguments.config), DetrForObjectDetection.from_pretrained(MODEL).eval()
    print(f"Loss on the first batch: {loss_of(model, *input_fn.finish(*next(iter(input_fn('eval'))))):.3f}")
    scores = tfinput.evaluate_coco(fed_by_tfinput(model, input_fn), input_fn)
    print(f"AP fed by tfinput: {scores['AP']:.4f}", flush=True)
    print(
        f"AP fed by transformers: {score_with_image_processor(model, arguments.annotations, arguments.images):.4f}"
    )


if __name__ == "__main__":
    main()
