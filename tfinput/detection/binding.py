"""Fits the task to one mode's records: what is refused, how much room the parser needs, and how they are sampled."""

import dataclasses
import warnings

import numpy as np

from tfinput.detection.config import Recipe
from tfinput.detection.hook import Hook, Transform
from tfinput.detection.objects.options import MOST_INSTANCES, USUAL_INSTANCES
from tfinput.detection.parser import Parser
from tfinput.detection.records import checks
from tfinput.detection.records.facts import DetectionRecords
from tfinput.detection.records.keypoints import flip_indices, keypoints_of
from tfinput.detection.records.labels import Labels
from tfinput.detection.records.tally import Tally
from tfinput.errors import ConfigError, DataError
from tfinput.image.canvas import Canvas
from tfinput.plan.plan import Sampling
from tfinput.settings import Mode


def parser_for(
    parser: Parser,
    source: DetectionRecords,
    labels: Labels,
    tally: Tally,
    mode: Mode,
    transform: Transform | None,
) -> Parser:
    """Spares the parser the checks and the room that these records do not need."""
    options, augmentation, census = parser.recipe.objects, parser.recipe.augmentation, source.census
    decoder, composer = dataclasses.replace(parser.decoder, source=source, labels=labels), parser.composer
    hook = (
        Hook(transform, options, labels.num_classes(options), decoder.marks_difficult)
        if parser.training and transform
        else None
    )
    most = augmentation.most_sources * int(tally.counts.max(initial=1))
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


def check(recipe: Recipe, source: DetectionRecords, labels: Labels, tally: Tally, mode: Mode) -> None:
    """Raises if the records would give wrong labels, and counts what is mended or cut."""
    options = recipe.objects
    refusals = list(checks.refusals(source, options, recipe.frame.value_range is not None))
    if mode == "train" and options.skip_crowd_during_training is None:
        refusals += checks.untrained_classes(source, tally.labels[:, 1], tally.crowd_labels, labels.names)
    if refusals:
        raise DataError("\n".join(refusals))
    for message in checks.mended_faults(source):
        warnings.warn(message, stacklevel=1)
    limit, counts = options.max_num_instances, tally.counts[tally.kept]
    if limit and counts.max(initial=0) > limit:
        warnings.warn(
            f"{(counts > limit).sum()} of {len(counts)} {mode} images have more than max_num_instances ({limit}) "
            f"objects, and keep their first {limit}. max_num_instances: {counts.max()} would hold them all.",
            stacklevel=1,
        )


def sampling_of(recipe: Recipe, source: DetectionRecords, tally: Tally, mode: Mode) -> Sampling:
    options, census, repeats, groups = recipe.objects, source.census, None, None
    if recipe.frame.group_by_orientation:
        groups = (census.sizes[:, 0] > census.sizes[:, 1]).astype(np.int64)
    if mode == "train" and (options.repeat_factor_threshold or options.skip_empty_images):
        repeats = _repeat_factors(tally, options.repeat_factor_threshold)
        if options.skip_empty_images:
            repeats *= tally.counts > 0
    return Sampling(repeats=repeats, groups=groups)


def _repeat_factors(tally: Tally, threshold: float) -> np.ndarray:
    """Returns max(1, sqrt(threshold / f)) for each image. A fraction f of all images have its rarest class."""
    record, label = tally.labels[tally.kept[tally.labels[:, 0]]].T
    _, which, images_with = np.unique(label, return_inverse=True, return_counts=True)
    factors = np.ones(len(tally.kept))
    np.maximum.at(factors, record, np.sqrt(threshold * tally.kept.sum() / images_with)[which])
    return factors
