"""Chooses the order of a stream, and says when records cannot be streamed."""

import warnings

import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.pipeline.loop import Feed
from tfinput.pipeline.streaming.blocks import Lanes
from tfinput.pipeline.streaming.files import interleaved_files
from tfinput.plan.schedule import RampSchedule
from tfinput.sources.source import Reader

# A run holds its records' bytes.
_ROWS_A_RUN = 16


def streamed_runs(feed: Feed, reader: Reader) -> tf.data.Dataset:
    """Returns runs of the worker's (Rows, Streamed)."""
    plan, schedule = feed.plan, feed.plan.schedule
    if feed.config.service or not (plan.order.is_plain and isinstance(schedule, RampSchedule)):
        raise ConfigError(
            "The tf.data service, grouped batches and weighted sampling read records by offset, and these are "
            "streamed. Inflate compressed records, and set streaming: false."
        )
    if plan.shuffle and feed.config.streaming == "blocks":
        own = tf.data.Dataset.zip(
            (feed.rows(4 * _ROWS_A_RUN).unbatch(), Lanes(feed, reader, schedule).records())
        )
    else:
        if plan.shuffle and feed.worker.count > 1:
            warnings.warn(
                f"Each of the {feed.worker.count} workers reads all the streamed records. With streaming: blocks, "
                "each reads only its own, in another order.",
                stacklevel=1,
            )
        rows = feed.rows(4 * _ROWS_A_RUN, of_all=True).unbatch()
        records = interleaved_files(feed, reader, schedule.position(feed.start_step))
        own = tf.data.Dataset.zip((rows, records)).filter(lambda row, _: row.own)
    return own.batch(_ROWS_A_RUN).map(
        lambda rows, streamed: (rows._replace(record=streamed.number), streamed)
    )
