"""`task: detection`: fits the host stage to the data, and tells the pipeline how to sample it."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf

from tfinput.consumers.keras import Keys
from tfinput.detection.config import Recipe
from tfinput.detection.finish import compiled_finish
from tfinput.detection.hook import Hook, Sample
from tfinput.detection.layouts.layout import layout_of, output_spec
from tfinput.detection.parser import Parser
from tfinput.detection.records.checks import check_labels_agree, check_masks_exist, warn_of_faults
from tfinput.detection.records.decoder import Decoder
from tfinput.detection.records.facts import Census, DetectionRecords
from tfinput.detection.records.keypoints import flip_indices, keypoints_of
from tfinput.detection.report import describe_records
from tfinput.image.canvas import Canvas
from tfinput.image.files.photos import Photos, find_photos, is_photo
from tfinput.image.preprocess import photo_loop
from tfinput.pipeline.record_loop import RecordLoop
from tfinput.pipeline.task import BoundTask, Finish, Splits, UnboundTask
from tfinput.plan.plan import Sampling
from tfinput.settings import Mode
from tfinput.tensors import ExampleSpec


@dataclasses.dataclass(frozen=True, eq=False)
class BoundDetection(BoundTask):
    parser: Parser
    reads_photos: bool = False

    def loop(self) -> RecordLoop:
        parser = self.parser
        return photo_loop(parser.composer, parser.features_of) if self.reads_photos else parser.loop()

    def spec(self, rows: int | None) -> ExampleSpec:
        return output_spec(self.parser, rows)


DetectionSplits = Splits[DetectionRecords | Photos, BoundDetection]


@dataclasses.dataclass(frozen=True)
class DetectionTask(UnboundTask[DetectionRecords | Photos, BoundDetection]):
    recipe: Recipe
    transform: Callable[[Sample, tf.Tensor], Sample] | None = None

    @property
    def finish(self) -> Finish:
        return compiled_finish(self.recipe)

    @property
    def keras_keys(self) -> tuple[Keys | None, Keys | None]:
        return layout_of(self.recipe).keras_keys

    @functools.cached_property
    def example_bytes(self) -> int:
        # Turned examples are as large, and the two sides of their spec are unknown.
        frame = self.recipe.frame.model_copy(update={"group_by_orientation": False})
        parser = DetectionTask(dataclasses.replace(self.recipe, frame=frame)).parser("train")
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

    def parser(self, mode: Mode) -> Parser:
        """Returns a mode's parser for any records, which checks each and has room for all."""
        recipe, training = self.recipe, mode == "train"
        groundtruth = mode == "eval" and recipe.has_groundtruth
        decoder = Decoder(
            recipe.objects,
            recipe.objects.num_classes,
            reads_objects=mode != "predict",
            keeps_crowds=groundtruth or not recipe.objects.skip_crowd_during_training,
            # A user's transform gets every pixel.
            defers_jpegs=recipe.frame.antialias and not (training and self.transform),
        )
        targets = training or (mode == "eval" and recipe.eval_targets)
        return Parser.for_any_data(
            recipe, decoder, training=training, targets=targets, groundtruth=groundtruth
        )

    def bind(
        self, mode: Mode, source: DetectionRecords | Photos | None, splits: DetectionSplits
    ) -> BoundDetection:
        parser = self.parser(mode)
        if source is None:
            return BoundDetection(parser)
        if isinstance(source, Photos):
            groups = (
                source.are_portrait().astype(np.int64) if self.recipe.frame.group_by_orientation else None
            )
            return BoundDetection(parser, reads_photos=True, sampling=Sampling(groups=groups))
        if mode != "predict":
            self._check(source, mode, splits)
        return BoundDetection(
            self._fitted(parser, source),
            sampling=self._sampling(source, mode),
            class_names=source.class_names if self.recipe.objects.use_category else {1: "object"},
        )

    def describe(self, mode: Mode, splits: DetectionSplits, *, configured: bool) -> Iterable[str]:
        source = splits.source(mode)
        if isinstance(source, Photos):
            return ()
        anchors = configured and self.recipe.anchors is not None
        return describe_records(source, self.recipe, self.num_classes(source), mode, anchors=anchors)

    def num_classes(self, source: DetectionRecords) -> int:
        options = self.recipe.objects
        return (options.num_classes or source.stated_classes) if options.use_category else 2

    def _fitted(self, parser: Parser, source: DetectionRecords) -> Parser:
        """Spares the parser the checks and the room that these records do not need."""
        options, augmentation, num_classes = (
            parser.recipe.objects,
            parser.recipe.augmentation,
            self.num_classes(source),
        )
        hook = Hook(self.transform, options, num_classes) if parser.training and self.transform else None
        # Only the stream knows how many objects these examples have.
        labeller = dataclasses.replace(
            parser.labeller, logs_cuts=hook is not None or augmentation.has_partners
        )
        if options.use_keypoints and parser.targets:
            keypoints = keypoints_of(source)
            flips = flip_indices(keypoints, options.keypoint_flip_pairs) if augmentation.flips else None
            labeller = dataclasses.replace(labeller, num_keypoints=len(keypoints.names), flip_indices=flips)
        decoder = dataclasses.replace(
            parser.decoder,
            num_classes=num_classes,
            logs_over=None if source.quick_to_count else options.max_num_instances,
            num_keypoints=labeller.num_keypoints,
            tfds=source.tfds_names is not None,
            may_be_shrunk=source.may_be_shrunk,
            # A num_classes below the manifests' leaves the labels to be checked.
            converted=source.listed and (not options.use_category or num_classes >= source.stated_classes),
        )
        composer = parser.composer
        # The stream names a record that the census could not read when it reaches it.
        if source.quick_to_count and hook is None and not source.census.failed.size:
            composer = dataclasses.replace(
                composer, canvas=Canvas.fitted(composer.frame, source.census.sizes)
            )
            labeller = labeller.with_room_for(
                augmentation.most_sources * int(source.census.objects.max(initial=1))
            )
        return dataclasses.replace(parser, decoder=decoder, composer=composer, labeller=labeller, hook=hook)

    def _check(self, source: DetectionRecords, mode: Mode, splits: DetectionSplits) -> None:
        options, limit = self.recipe.objects, self.recipe.objects.max_num_instances
        if options.use_category:
            labelled = (opened for own_mode, opened in splits.opened.items() if own_mode != "predict")
            check_labels_agree(each for each in labelled if isinstance(each, DetectionRecords))
        if options.use_instance_mask:
            check_masks_exist(source)
        warn_of_faults(source, options)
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
        skips_crowds = mode == "train" and self.recipe.objects.skip_crowd_during_training
        return census.objects - census.crowds if skips_crowds else census.objects

    def _sampling(self, source: DetectionRecords, mode: Mode) -> Sampling:
        options, repeats, groups = self.recipe.objects, None, None
        if self.recipe.frame.group_by_orientation:
            groups = (source.census.sizes[:, 0] > source.census.sizes[:, 1]).astype(np.int64)
        if mode == "train" and (options.repeat_factor_threshold or options.skip_empty_images):
            repeats = _repeat_factors(source.census, options.repeat_factor_threshold)
            if options.skip_empty_images:
                repeats *= self._object_counts(source.census, mode) > 0
        return Sampling(repeats=repeats, groups=groups)


def _repeat_factors(census: Census, threshold: float) -> np.ndarray:
    """Returns max(1, sqrt(threshold / f)) for each image. A fraction f of all images have its rarest class."""
    record, label = census.labels.T
    _, which, images_with = np.unique(label, return_inverse=True, return_counts=True)
    factors = np.ones(len(census.objects))
    np.maximum.at(factors, record, np.sqrt(threshold * len(factors) / images_with)[which])
    return factors
