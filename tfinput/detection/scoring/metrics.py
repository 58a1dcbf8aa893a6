"""Runs pycocotools on objects and detections in COCO's form, and sums up its results.

pycocotools gets fresh ids throughout: it mishandles string ids, repeated ones, and an annotation id of 0.
"""

import contextlib
import io
from typing import Any, Literal

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

Entry = dict[str, Any]
Kind = Literal["bbox", "segm", "keypoints"]

# COCO's most detections of a class in an image.
USUAL_LIMITS: dict[Kind, int] = {"bbox": 100, "segm": 100, "keypoints": 20}
_RECALL_LIMITS = (1, 10, 100)


class _Evaluation(COCOeval):
    def computeIoU(self, image: int, category: int) -> Any:
        """A crowd forgives any detection inside it. A difficult object forgives only those that match it."""
        difficult = [entry for entry in self._gts[image, category] if entry["difficult"]]
        for entry in difficult:
            entry["iscrowd"] = False
        ious = super().computeIoU(image, category)
        for entry in difficult:
            entry["iscrowd"] = True
        return ious


def evaluate(
    images: list[Entry],
    truth: list[Entry],
    guesses: list[Entry],
    kind: Kind,
    limit: int,
    sigmas: np.ndarray | None = None,
) -> tuple[dict[str, float], dict[int, dict[str, float]]]:
    """Returns AP and AR, of the `limit` surest detections of each class in each image, and each category's AP."""
    categories = [{"id": id_} for id_ in {entry["category_id"] for entry in truth}]

    def index(entries: list[Entry]) -> COCO:
        coco = COCO()
        annotations = [entry | {"id": number} for number, entry in enumerate(entries, 1)]
        coco.dataset = {"images": images, "categories": categories, "annotations": annotations}
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = _Evaluation(index(truth), index(guesses), kind)
        params = evaluation.params
        params.maxDets = [limit] if kind == "keypoints" else sorted({*_RECALL_LIMITS, limit})
        if sigmas is not None:
            params.kpt_oks_sigmas = sigmas
        evaluation.evaluate()
        evaluation.accumulate()

    def mean(
        curve: str, iou: float | None = None, area: str = "all", most: int = limit, place: int | None = None
    ) -> float:
        """As pycocotools' `summarize`, which knows only its own limits."""
        values = evaluation.eval[curve][..., params.areaRngLbl.index(area), params.maxDets.index(most)]
        values = values if iou is None else values[params.iouThrs == iou]
        values = values if place is None else values[..., place]
        return float(values[values > -1].mean()) if (values > -1).any() else -1.0

    areas = params.areaRngLbl[1:]
    metrics: dict[str, float] = {}
    for name, curve in (("AP", "precision"), ("AR", "recall")):
        if name == "AP" or kind == "keypoints":
            metrics |= {name: mean(curve), f"{name}50": mean(curve, 0.5), f"{name}75": mean(curve, 0.75)}
        else:
            metrics |= {f"ARmax{most}": mean(curve, most=most) for most in params.maxDets}
        metrics |= {name + area[0]: mean(curve, area=area) for area in areas}
    return metrics, {
        int(id_): {"AP": mean("precision", place=place), "AP50": mean("precision", 0.5, place=place)}
        for place, id_ in enumerate(params.catIds)
    }
