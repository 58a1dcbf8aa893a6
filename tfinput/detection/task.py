"""`task: detection`: fits the host stage to the data, and tells the pipeline how to sample it."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfinput.detection.config import DetectionConfig, Recipe
from tfinput.detection.finish import finish
from tfinput.detection.parse import MAX_CUT_BOXES, Layout, Parser
from tfinput.detection.records.facts import Counts, Facts
from tfinput.detection.targets.anchors import Grid
from tfinput.detection.xla import dimensions
from tfinput.errors import ConfigError, DataError, escaped
from tfinput.pipeline.memory import reuse_tensor_memory
from tfinput.pipeline.task import Example, Padding, Sampling, Task, Tensors
from tfinput.settings import Mode
from tfinput.sources import files
from tfinput.sources.tfrecord.records import Records
from tfinput.tracing import without_autograph

_COCO_CLASSES = 91


class DetectionTask(Task):
    def __init__(self, config: DetectionConfig) -> None:
        self.config = config
        if config.finish_on == "host":
            reuse_tensor_memory()
        self._facts: dict[Records, Facts] = {}
        self._sources: dict[tuple[str, ...], Records] = {}
        self._label_maps: dict[str, dict[int, str]] = {}

    def attributes(self) -> Mapping[str, Callable[[], Any]]:
        return {
            "anchors": lambda: _as_tensors(Grid(self.config).boxes()),
            "portrait_anchors": lambda: _as_tensors(Grid(self.config.turned()).boxes()),
            "num_classes": self._num_classes_of_training,
        }

    def open(self, files: list[str], mode: Mode) -> Records:
        source = self._opened(files)
        if mode != "predict":
            self._check_labels(self._facts[source])
            self._check_masks(source, self._facts[source])
        return source

    def _opened(self, files: list[str]) -> Records:
        """Modes that read the same files share their index and their facts."""
        if tuple(files) not in self._sources:
            source = Records.open(files)
            self._facts[source], self._sources[tuple(files)] = Facts(source), source
        return self._sources[tuple(files)]

    def facts(self, source: Records) -> Facts:
        return self._facts[source]

    def class_names(self) -> dict[int, str]:
        """Returns the names of the labels in the files opened so far."""
        if not self.config.use_category:
            return {1: "object"}
        return {label: name for names in self._label_maps.values() for label, name in names.items()}

    def _check_labels(self, facts: Facts) -> None:
        """Training, evaluation and joined data sets must all mean the same by a label."""
        if not self.config.use_category:
            return
        self._label_maps |= facts.label_maps()
        for (first, firsts), (second, seconds) in itertools.combinations(self._label_maps.items(), 2):
            if clash := _clash(firsts, seconds):
                raise DataError(
                    f"{clash[0]} in {first}, but {clash[1]} in {second}. "
                    "Convert one of them with --labels-from the other's manifest."
                )

    def _check_masks(self, source: Records, facts: Facts) -> None:
        if not self.config.use_instance_mask:
            return
        if facts.tfds_names is not None:
            raise DataError(f"use_instance_mask is set, but the layout of {source.paths[0]} has no masks.")
        for path, content in facts.contents.items():
            if content.objects_without_mask:
                raise DataError(
                    f"use_instance_mask is set, but {path} says that {content.objects_without_mask} of its "
                    f"{content.num_objects} objects have no mask. Turn it off, or convert with --masks "
                    "--skip-invalid to leave those objects out."
                )

    def _warn_of_cut_objects(self, facts: Facts, mode: Mode) -> None:
        try:
            counts, limit = self._object_counts(facts.counts, mode), self.config.max_num_instances
        except DataError:
            return  # The stream names a bad record when it reaches it.
        if affected := int((counts > limit).sum()):
            warnings.warn(
                f"{affected} of {len(counts)} {mode} images have more than max_num_instances ({limit}) objects, "
                f"and keep their first {limit}. max_num_instances: {counts.max()} would hold them all.",
                stacklevel=2,
            )

    def _object_counts(self, counts: Counts, mode: Mode) -> np.ndarray:
        skips_crowds = mode == "train" and self.config.skip_crowd_during_training
        return counts.objects - counts.crowds if skips_crowds else counts.objects

    def _num_classes(self, facts: Facts) -> int:
        chosen = self.config.num_classes if self.config.use_category else None
        return chosen or self._stated_classes(facts)

    def _stated_classes(self, facts: Facts) -> int:
        if not self.config.use_category:
            return 2
        stated = [content.num_classes for content in facts.contents.values()]
        if not facts.listed:
            stated.append(_COCO_CLASSES if facts.tfds_names is None else len(facts.tfds_names) + 1)
        return max(stated)

    def _num_classes_of_training(self) -> int:
        mode: Mode = "train" if self.config.files.train else "eval" if self.config.files.eval else "predict"
        source = self._opened(files.resolve(self.config.files.patterns(mode), mode))
        return self._num_classes(self._facts[source])

    def sampling(self, source: Records, mode: Mode) -> Sampling:
        config, facts = self.config, self._facts[source]
        repeats = groups = None
        if config.group_by_orientation:
            groups = (facts.sizes[:, 0] > facts.sizes[:, 1]).astype(np.int64)
        if mode == "train" and (config.repeat_factor_threshold or config.skip_empty_images):
            repeats = repeat_factors(facts.counts, config.repeat_factor_threshold)
            if config.skip_empty_images:
                repeats *= self._object_counts(facts.counts, mode) > 0
        return Sampling(repeats=repeats, groups=groups)

    def parser(self, source: Records, mode: Mode) -> Parser:
        if mode != "predict" and self._facts[source].quick_to_count:
            self._warn_of_cut_objects(self._facts[source], mode)
        return self._parser(source, mode)

    def _parser(self, source: Records, mode: Mode) -> Parser:
        config, facts = self.config, self._facts[source]
        layout = Layout.for_any_data(config)
        if facts.quick_to_count:
            with contextlib.suppress(DataError):  # The stream names a bad record when it reaches it.
                layout = _fitted_layout(config, facts)
        return Parser(
            config if mode == "train" else config.unaugmented(),
            layout,
            self._num_classes(facts),
            targets=mode == "train" or (mode == "eval" and config.eval_targets),
            groundtruth=mode == "eval",
            logs_cuts=not facts.quick_to_count,
            tfds=facts.tfds_names is not None,
            # A num_classes below the manifests' leaves the labels to be checked.
            converted=facts.listed and self._num_classes(facts) >= self._stated_classes(facts),
        )

    def static_padding(self, source: Records, mode: Mode) -> Mapping[str, Padding]:
        return self._parser(source, mode).padding()

    @without_autograph
    def diagnose(self, source: Records, mode: Mode, record: tf.Tensor) -> tf.Tensor:
        return self._parser(source, mode).read(record).problem

    @without_autograph
    def finish(self, features: Tensors, labels: Tensors) -> Example:
        if "canvas" not in features:
            raise ConfigError(
                "finish takes a compact batch of finish_on: device, and this one has no 'canvas'."
            )
        landscape, portrait = (
            partial(finish, features, labels, each) for each in (self.config, self.config.turned())
        )
        if not self.config.group_by_orientation:
            return landscape()
        _, height, width, _ = dimensions(features["canvas"])
        if isinstance(height > width, bool):
            return portrait() if height > width else landscape()
        # XLA compiles once for each canvas. It knows the index by then, and drops the other branch.
        return tf.switch_case(tf.cast(height > width, tf.int32), [landscape, portrait])


def _clash(firsts: dict[int, str], seconds: dict[int, str]) -> tuple[str, str] | None:
    """Describes a label with two names, or a name with two labels, as each of the two maps has it."""
    labels = {name.casefold(): label for label, name in firsts.items()}
    for label, name in seconds.items():
        if label in firsts and firsts[label].casefold() != name.casefold():
            return f"Label {label} is '{escaped(firsts[label])}'", f"'{escaped(name)}'"
        if label not in firsts and name.casefold() in labels:
            return f"'{escaped(name)}' is label {labels[name.casefold()]}", f"label {label}"
    return None


def repeat_factors(counts: Counts, threshold: float) -> np.ndarray:
    """Returns max(1, sqrt(threshold / f)) for each image, where f is the share of images with its rarest class."""
    record, label = counts.labels.T
    _, which, images_with = np.unique(label, return_inverse=True, return_counts=True)
    factors = np.ones(len(counts.objects))
    np.maximum.at(factors, record, np.sqrt(threshold * len(factors) / images_with)[which])
    return factors


def _fitted_layout(recipe: Recipe, facts: Facts) -> Layout:
    portrait = (facts.sizes[:, 0] > facts.sizes[:, 1]) & recipe.group_by_orientation
    largest = [tuple(facts.sizes[rows].max(axis=0, initial=1).tolist()) for rows in (~portrait, portrait)]
    limits = [recipe.padded_size, recipe.turned().padded_size]
    fit = [bool(np.less_equal(*pair).all()) for pair in zip(largest, limits, strict=True)]
    # A source that does not fit is shrunk to its view, which may be larger on its other side.
    canvas, portrait_canvas = (largest[side] if fit[side] else limits[side] for side in (0, 1))
    most, limit = int(facts.counts.objects.max(initial=1)), recipe.max_num_instances
    cut_boxes = min(max(most - limit, 0), MAX_CUT_BOXES)
    return Layout(canvas, portrait_canvas, cut_boxes, masks=min(most, limit), holds_all=all(fit))


def _as_tensors(anchors: dict[int, np.ndarray]) -> dict[int, tf.Tensor]:
    return {level: tf.constant(boxes) for level, boxes in anchors.items()}
