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
from tfinput.detection.objects.options import MOST_INSTANCES, USUAL_INSTANCES
from tfinput.detection.parser import Parser
from tfinput.detection.preview import draw_batch
from tfinput.detection.records import checks
from tfinput.detection.records.facts import Census, DetectionRecords
from tfinput.detection.records.keypoints import flip_indices, keypoints_of
from tfinput.detection.records.labels import Labels
from tfinput.detection.report import describe_records
from tfinput.errors import ConfigError, DataError
from tfinput.image.canvas import Canvas
from tfinput.image.files.photos import Photos, find_photos, is_photo
from tfinput.image.preprocess import photo_loop
from tfinput.pipeline.record_loop import RecordLoop
from tfinput.pipeline.task import Batch, BoundTask, Finish, Preview, Splits, UnboundTask
from tfinput.plan.plan import Sampling
from tfinput.settings import Mode
from tfinput.sources.tfrecord.records import has_manifest
from tfinput.tensors import ExampleSpec
from tfinput.tracing import eagerly


@dataclasses.dataclass(frozen=True, eq=False)
class BoundDetection(BoundTask):
    parser: Parser
    reads_photos: bool = False

    def loop(self) -> RecordLoop:
        parser = self.parser
        return photo_loop(parser.composer, parser.features_of) if self.reads_photos else parser.loop()

    def spec(self, rows: int | None) -> ExampleSpec:
        return output_spec(self.parser, rows)

    def preview(self, features: Batch, labels: Batch) -> Preview | None:
        parser = self.parser
        if parser.recipe.layout != "sagemaker" or not parser.targets or parser.decoder.labels is None:
            return None
        return draw_batch(features, labels, parser.recipe, parser.decoder.labels.names)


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
        return same[0] if same else DetectionRecords(paths, self.recipe.frame.exif == "ignore")

    def parser(self, mode: Mode) -> Parser:
        """Returns a mode's parser for any records, which checks each and has room for all."""
        recipe, training = self.recipe, mode == "train"
        targets, groundtruth = (
            training or (mode == "eval" and recipe.eval_targets),
            mode == "eval" and recipe.has_groundtruth,
        )
        return Parser.for_any_data(recipe, training=training, targets=targets, groundtruth=groundtruth)

    def photo_parser(self, splits: DetectionSplits) -> Parser:
        """Returns the parser of new photos. Unless the config says, they are read as training's were converted."""
        frame = self.recipe.frame
        if any(map(has_manifest, splits.paths_at_hand("train")[:1])):
            for content in self.records("train", splits).contents.values():
                read = {
                    "exif": frame.exif or content.exif,
                    "value_range": frame.value_range or content.value_range,
                }
                frame = frame.model_copy(update=read)
        return DetectionTask(dataclasses.replace(self.recipe, frame=frame)).parser("predict")

    def bind(
        self, mode: Mode, source: DetectionRecords | Photos | None, splits: DetectionSplits
    ) -> BoundDetection:
        if source is None:
            return BoundDetection(self.parser(mode))
        if isinstance(source, Photos):
            parser, groups = self.photo_parser(splits), None
            if self.recipe.frame.group_by_orientation:
                groups = source.are_portrait(upright=parser.recipe.frame.exif != "ignore").astype(np.int64)
            return BoundDetection(parser, reads_photos=True, sampling=Sampling(groups=groups))
        labels = self.labels(mode, splits)
        if mode != "predict":
            self._check(source, labels, mode)
        parser = self._parser_for(source, labels, mode)
        return BoundDetection(parser, sampling=self._sampling(source, labels, mode), class_names=labels.names)

    def describe(self, mode: Mode, splits: DetectionSplits, *, configured: bool) -> Iterable[str]:
        source = splits.source(mode)
        if isinstance(source, Photos):
            return ()
        decoder = dataclasses.replace(
            self.parser(mode).decoder, source=source, labels=self.labels(mode, splits)
        )
        return describe_records(decoder, self.recipe, anchors=configured and self.recipe.anchors is not None)

    def records(self, mode: Mode, splits: DetectionSplits) -> DetectionRecords:
        source = splits.source(mode)
        if isinstance(source, Photos):
            raise ConfigError(
                "Photos do not say what the classes are. Add the train or eval records to files."
            )
        return source

    def labels(self, mode: Mode, splits: DetectionSplits) -> Labels:
        """Evaluation's labels become those of training, unless this machine has no training files."""
        sources = [self.records(mode, splits)]
        if mode == "eval" and splits.paths_at_hand("train"):
            sources.insert(0, self.records("train", splits))
        return Labels.of(sources, self.recipe.objects)

    def _parser_for(self, source: DetectionRecords, labels: Labels, mode: Mode) -> Parser:
        """Spares the parser the checks and the room that these records do not need."""
        parser = self.parser(mode)
        options, augmentation, census = parser.recipe.objects, parser.recipe.augmentation, source.census
        decoder, composer = dataclasses.replace(parser.decoder, source=source, labels=labels), parser.composer
        hook = (
            Hook(self.transform, options, decoder.num_classes or 0)
            if parser.training and self.transform
            else None
        )
        most = augmentation.most_sources * int(self._object_counts(census, mode).max(initial=1))
        limit = options.max_num_instances or (max(most, USUAL_INSTANCES) if decoder.reads_objects else 1)
        if limit > MOST_INSTANCES:
            raise ConfigError(
                f"A {mode} example can have {most:,} objects, and there is room for {MOST_INSTANCES:,}. "
                "Set max_num_instances to how many to keep."
            )
        # Only the stream knows how many objects these examples have.
        logs_cuts = parser.labeller.logs_cuts and (hook is not None or augmentation.has_partners)
        labeller = dataclasses.replace(parser.labeller, limit=limit, masks=limit, logs_cuts=logs_cuts)
        if options.use_keypoints and parser.targets:
            keypoints = keypoints_of(source)
            flips = flip_indices(keypoints, options.keypoint_flip_pairs) if augmentation.flips else None
            labeller = dataclasses.replace(labeller, num_keypoints=len(keypoints.names), flip_indices=flips)
        # A user's transform gets every pixel.
        decoder = dataclasses.replace(
            decoder, num_keypoints=labeller.num_keypoints, defers_jpegs=decoder.defers_jpegs and hook is None
        )
        # The stream names a record that the census could not read when it reaches it.
        if hook is None and not census.failed.size:
            composer = dataclasses.replace(composer, canvas=Canvas.smallest(composer.frame, census.sizes))
            with_crowds = augmentation.most_sources * int(census.objects.max(initial=1))
            labeller = labeller.with_room_for(with_crowds, decoder.marks_difficult and source.has_flags)
        return dataclasses.replace(parser, decoder=decoder, composer=composer, labeller=labeller, hook=hook)

    def _check(self, source: DetectionRecords, labels: Labels, mode: Mode) -> None:
        options, census = self.recipe.objects, source.census
        refusals = list(checks.refusals(source, options))
        if mode == "train" and options.skip_crowd_during_training is None:
            trained, crowded = (
                self._labels_of(pairs, source, labels) for pairs in (census.labels, census.crowd_labels)
            )
            refusals += checks.untrained_classes(source, trained, crowded, labels.names)
        if refusals:
            raise DataError("\n".join(refusals))
        for message in checks.mended_faults(source):
            warnings.warn(message, stacklevel=1)
        limit, counts = options.max_num_instances, self._object_counts(census, mode)
        if limit and counts.max(initial=0) > limit:
            warnings.warn(
                f"{(counts > limit).sum()} of {len(counts)} {mode} images have more than max_num_instances ({limit}) "
                f"objects, and keep their first {limit}. max_num_instances: {counts.max()} would hold them all.",
                stacklevel=1,
            )

    def _labels_of(self, pairs: np.ndarray, source: DetectionRecords, labels: Labels) -> np.ndarray:
        """Returns the labels that the stream gives for a census's [m, 2] (record, label) pairs."""
        records, stored = pairs.T
        offsets = source.label_offsets(self.recipe.objects.label_offset)
        shifted = stored + offsets[np.searchsorted(source.firsts, records, "right") - 1]
        return eagerly(lambda: np.asarray(labels.renumbered(shifted, records)))

    def _object_counts(self, census: Census, mode: Mode) -> np.ndarray:
        skips_crowds = mode == "train" and self.recipe.objects.skips_crowds
        return census.objects - census.crowds if skips_crowds else census.objects

    def _sampling(self, source: DetectionRecords, labels: Labels, mode: Mode) -> Sampling:
        options, census, repeats, groups = self.recipe.objects, source.census, None, None
        if self.recipe.frame.group_by_orientation:
            groups = (census.sizes[:, 0] > census.sizes[:, 1]).astype(np.int64)
        if mode == "train" and (options.repeat_factor_threshold or options.skip_empty_images):
            classes = self._labels_of(census.labels, source, labels)
            repeats = _repeat_factors(
                len(source), census.labels[:, 0], classes, options.repeat_factor_threshold
            )
            if options.skip_empty_images:
                repeats *= self._object_counts(census, mode) > 0
        return Sampling(repeats=repeats, groups=groups)


def _repeat_factors(count: int, record: np.ndarray, label: np.ndarray, threshold: float) -> np.ndarray:
    """Returns max(1, sqrt(threshold / f)) for each image. A fraction f of all images have its rarest class."""
    _, which, images_with = np.unique(label, return_inverse=True, return_counts=True)
    factors = np.ones(count)
    np.maximum.at(factors, record, np.sqrt(threshold * len(factors) / images_with)[which])
    return factors
