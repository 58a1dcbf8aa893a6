"""`task: detection`: fits the host stage to the data, and tells the pipeline how to sample it."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tfinput.consumers.keras import Keys
from tfinput.detection.compact import Capacity, Parser
from tfinput.detection.config import Recipe
from tfinput.detection.finish import compiled_finish
from tfinput.detection.layouts.layout import layout_of, output_spec
from tfinput.detection.records.checks import check_labels_agree, check_masks_exist, warn_of_faults
from tfinput.detection.records.decoder import Decoder
from tfinput.detection.records.facts import Census, DetectionRecords
from tfinput.detection.records.keypoints import flip_indices, keypoints_of
from tfinput.detection.report import describe_records
from tfinput.detection.scenes.composer import Composer
from tfinput.detection.serving.photos import BoundPhotos, Photos, find_photos, is_photo
from tfinput.detection.transforms.hook import Hook
from tfinput.pipeline.record_loop import RecordLoop
from tfinput.pipeline.task import BoundTask, Finish, Splits, UnboundTask
from tfinput.plan.plan import Sampling
from tfinput.settings import Mode
from tfinput.tensors import ExampleSpec


@dataclasses.dataclass(frozen=True, eq=False)
class BoundDetection(BoundTask):
    parser: Parser

    def loop(self) -> RecordLoop:
        parser = self.parser
        if parser.training and parser.recipe.composes:
            return Composer(parser).loop()
        return RecordLoop(parser, parser.padding(), parser.diagnose, pads_to_fixed_shapes=True)

    def spec(self, rows: int | None) -> ExampleSpec:
        return output_spec(self.parser, rows)


DetectionSplits = Splits[DetectionRecords | Photos, BoundDetection | BoundPhotos]


@dataclasses.dataclass(frozen=True)
class DetectionTask(UnboundTask[DetectionRecords | Photos, BoundDetection | BoundPhotos]):
    recipe: Recipe
    transform: Callable[..., Any] | None = None

    @property
    def finish(self) -> Finish:
        return compiled_finish(self.recipe)

    @property
    def keras_keys(self) -> tuple[Keys | None, Keys | None]:
        return layout_of(self.recipe).keras_keys

    @functools.cached_property
    def example_bytes(self) -> int:
        # Turned examples are as large, and the two sides of their spec are unknown.
        recipe = self.recipe.model_copy(update={"group_by_orientation": False})
        decoder = Decoder(recipe, None, reads_objects=True, keeps_crowds=False)
        parser = Parser(recipe, decoder, Capacity.for_any_data(recipe), True, targets=True, groundtruth=False)
        specs = tf.nest.flatten(output_spec(parser, 1))
        return sum(spec.shape.num_elements() * spec.dtype.size for spec in specs)

    def find(self, patterns: list[str], mode: Mode) -> list[str]:
        return find_photos(patterns) if mode == "predict" else super().find(patterns, mode)

    def open(self, paths: list[str], mode: Mode, splits: DetectionSplits) -> DetectionRecords | Photos:
        if any(map(is_photo, paths)):
            return Photos.checked(paths, mode)
        # Modes that read the same files have one index and one census.
        same = [source for source in splits.opened.values() if source.paths == paths]
        return same[0] if same else DetectionRecords(paths)

    def bind(
        self, mode: Mode, source: DetectionRecords | Photos | None, splits: DetectionSplits
    ) -> BoundDetection | BoundPhotos:
        recipe, training = self.recipe, mode == "train"
        groundtruth = mode == "eval" and recipe.has_groundtruth
        keeps_crowds = groundtruth or not recipe.skip_crowd_during_training
        decoder = Decoder(
            recipe,
            recipe.num_classes,
            reads_objects=mode != "predict",
            keeps_crowds=keeps_crowds,
            # A user's transform gets every pixel.
            defers_jpegs=recipe.antialias and not (training and self.transform),
        )
        targets = training or (mode == "eval" and recipe.eval_targets)
        parser = Parser(recipe, decoder, Capacity.for_any_data(recipe), training, targets, groundtruth)
        if source is None:
            return BoundDetection(parser)
        if isinstance(source, Photos):
            return BoundPhotos.of(parser, source)

        if mode != "predict":
            self._check(source, mode, splits)
        num_classes = self.num_classes(source)
        keypoints = keypoints_of(source) if recipe.use_keypoints and targets else None
        hook = Hook(self.transform, recipe, num_classes) if training and self.transform else None
        # Only the stream knows how many objects these examples have.
        logs_cuts = hook is not None or (training and recipe.has_partners)
        decoder = dataclasses.replace(
            decoder,
            num_classes=num_classes,
            logs_over=None if source.quick_to_count else recipe.max_num_instances,
            num_keypoints=len(keypoints.names) if keypoints else 0,
            tfds=source.tfds_names is not None,
            may_be_shrunk=source.may_be_shrunk,
            # A num_classes below the manifests' leaves the labels to be checked.
            converted=source.listed and (not recipe.use_category or num_classes >= source.stated_classes),
        )
        capacity = parser.capacity
        if source.quick_to_count and hook is None:
            capacity = _fitted_capacity(recipe, source.census, recipe.most_sources if training else 1)
        flips = (
            flip_indices(keypoints, recipe.keypoint_flip_pairs)
            if keypoints and training and recipe.flips
            else None
        )
        return BoundDetection(
            dataclasses.replace(
                parser, decoder=decoder, capacity=capacity, hook=hook, flip_indices=flips, logs_cuts=logs_cuts
            ),
            sampling=self._sampling(source, mode),
            class_names=source.class_names if recipe.use_category else {1: "object"},
        )

    def describe(self, mode: Mode, splits: DetectionSplits, *, configured: bool) -> Iterable[str]:
        source = splits.source(mode)
        if isinstance(source, Photos):
            return ()
        anchors = configured and self.recipe.has_anchors
        return describe_records(source, self.recipe, self.num_classes(source), mode, anchors=anchors)

    def num_classes(self, source: DetectionRecords) -> int:
        return (self.recipe.num_classes or source.stated_classes) if self.recipe.use_category else 2

    def _check(self, source: DetectionRecords, mode: Mode, splits: DetectionSplits) -> None:
        recipe, limit = self.recipe, self.recipe.max_num_instances
        if recipe.use_category:
            labelled = (opened for own_mode, opened in splits.opened.items() if own_mode != "predict")
            check_labels_agree(each for each in labelled if isinstance(each, DetectionRecords))
        if recipe.use_instance_mask:
            check_masks_exist(source)
        warn_of_faults(source, recipe)
        if (
            source.quick_to_count
            and (counts := self._object_counts(source.census, mode)).max(initial=0) > limit
        ):
            warnings.warn(
                f"{(counts > limit).sum()} of {len(counts)} {mode} images have more than max_num_instances ({limit}) "
                f"objects, and keep their first {limit}. max_num_instances: {counts.max()} would hold them all.",
                stacklevel=1,
            )

    def _object_counts(self, census: Census, mode: Mode) -> np.ndarray:
        skips_crowds = mode == "train" and self.recipe.skip_crowd_during_training
        return census.objects - census.crowds if skips_crowds else census.objects

    def _sampling(self, source: DetectionRecords, mode: Mode) -> Sampling:
        recipe = self.recipe
        repeats = groups = None
        if recipe.group_by_orientation:
            groups = (source.census.sizes[:, 0] > source.census.sizes[:, 1]).astype(np.int64)
        if mode == "train" and (recipe.repeat_factor_threshold or recipe.skip_empty_images):
            repeats = _repeat_factors(source.census, recipe.repeat_factor_threshold)
            if recipe.skip_empty_images:
                repeats *= self._object_counts(source.census, mode) > 0
        return Sampling(repeats=repeats, groups=groups)


def _repeat_factors(census: Census, threshold: float) -> np.ndarray:
    """Returns max(1, sqrt(threshold / f)) for each image. A fraction f of all images have its rarest class."""
    record, label = census.labels.T
    _, which, images_with = np.unique(label, return_inverse=True, return_counts=True)
    factors = np.ones(len(census.objects))
    np.maximum.at(factors, record, np.sqrt(threshold * len(factors) / images_with)[which])
    return factors


def _fitted_capacity(recipe: Recipe, census: Census, sources: int) -> Capacity:
    """An example holds the objects of at most `sources` images."""
    if census.failed.size:
        return Capacity.for_any_data(recipe)  # The stream names a bad record when it reaches it.
    portrait = (census.sizes[:, 0] > census.sizes[:, 1]) & recipe.group_by_orientation
    largest = [tuple(census.sizes[rows].max(axis=0, initial=1).tolist()) for rows in (~portrait, portrait)]
    limits = [recipe.padded_size, recipe.turned().padded_size]
    fit = [bool(np.less_equal(*pair).all()) for pair in zip(largest, limits, strict=True)]
    # A source that does not fit is shrunk to its view, which may be larger on its other side.
    canvas, portrait_canvas = (largest[side] if fit[side] else limits[side] for side in (0, 1))
    most, limit = sources * int(census.objects.max(initial=1)), recipe.max_num_instances
    cut_boxes = min(max(most - limit, 0), Capacity.for_any_data(recipe).cut_boxes)
    return Capacity(canvas, portrait_canvas, cut_boxes, masks=min(most, limit), holds_all=all(fit))
