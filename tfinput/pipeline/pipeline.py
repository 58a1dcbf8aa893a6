"""One task's input_fn: step -> record numbers -> read -> parse -> batch -> finish."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.pipeline.config import StreamConfig
from tfinput.pipeline.input_fn import InputFn, Request
from tfinput.pipeline.reading import parsed_records
from tfinput.pipeline.stacking import stack_examples
from tfinput.pipeline.task import BaseTask, Example, Sampling, TableTask, Task, Tensors
from tfinput.plan.plan import Plan, Rows
from tfinput.settings import Mode, as_mode
from tfinput.sources import files
from tfinput.tracing import without_autograph

Stages = dict[str, Callable[[], tf.data.Dataset]]

_TABLE_ROWS_A_CALL = 1024
# XLA spreads one batch over the cores. A second in flight fills the gaps, and more only cost memory.
_CORES_A_FINISH = 4


class Pipeline(InputFn):
    def __init__(self, task: BaseTask, config: StreamConfig) -> None:
        self.task, self.config = task, config
        self.usual_prefetch = task.usual_prefetch()
        self.prefetch = self.usual_prefetch if config.prefetch is None else config.prefetch
        self.finishes_on_device = config.finish_on == "device" and task.has_finish
        self._sources: dict[Mode, Any] = {}
        self._plans: dict[tuple[Mode, int | None], Plan] = {}
        self._compiled_finish = tf.function(task.finish, jit_compile=True)

    def __getattr__(self, name: str) -> Any:
        getters = self.__dict__["task"].attributes() if "task" in self.__dict__ else {}
        if name not in getters:
            raise AttributeError(f"This input_fn has no attribute {name!r}.")
        return getters[name]()

    def source(self, mode: Mode) -> Any:
        """Opens a mode's files at first use, so that a machine needs only those of the modes it runs."""
        if mode not in self._sources:
            self._sources[mode] = self.task.open(files.resolve(self.config.files.patterns(mode), mode), mode)
        return self._sources[mode]

    def plan(self, mode: Mode, batch_size: int | None = None) -> Plan:
        if (mode, batch_size) not in self._plans:
            source = self.source(mode)
            ramp = self.config.batch_size if batch_size is None else {0: batch_size}
            self._plans[mode, batch_size] = Plan(len(source), self.config, mode, self.sampling(mode), ramp)
        return self._plans[mode, batch_size]

    def sampling(self, mode: Mode) -> Sampling:
        return self.task.sampling(self.source(mode), mode)

    def replanned(self, **changes: Any) -> "Pipeline":
        """Returns a twin on the same open sources, with other values for keys that only the plan reads."""
        twin = copy.copy(self)
        twin.config = self.config.model_copy(update=changes)
        twin._plans = self._plans if twin.config == self.config else {}
        return twin

    def steps(self, mode: str = "train") -> int:
        return self.plan(as_mode(mode)).schedule.steps(1)

    def finish_batch(self, features: Tensors, labels: Tensors) -> Example:
        # `valid` is the pipeline's, so a task need not pass it through.
        valid = {"valid": features["valid"]} if "valid" in features else {}
        features, labels = self._compiled_finish(features, labels)
        return {**features, **valid}, labels

    def label_weights(self, features: Tensors, labels: Tensors) -> Tensors:
        return self.task.label_weights(features, labels)

    def batches(self, request: Request) -> tf.data.Dataset:
        plan = self.plan(request.mode, request.batch_size)
        stages = self.stages(request)
        dataset = stages.get("finish", stages["batch"])()
        if self.config.service:
            dataset = _on_service(dataset, self.config.service)
        steps = plan.steps_from(request.start_step)
        if steps is None:
            return dataset.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
        if self.config.service and plan.training:
            return dataset  # Training may lose the batches of a worker that dies. Evaluation must not.
        return dataset.apply(tf.data.experimental.assert_cardinality(steps * request.worker.own_replicas))

    def stages(self, request: Request) -> Stages:
        """Returns a builder of the stream as it is after each stage, in order."""
        plan = self.plan(request.mode, request.batch_size)
        if isinstance(self.task, TableTask):
            stages = self._table_stages(self.task, plan, request)
        else:
            assert isinstance(self.task, Task)
            stages = self._record_stages(self.task, plan, request)
        if request.finished and self.task.has_finish:
            calls = min(self.config.threads, max(2, self.config.threads // _CORES_A_FINISH))
            stages["finish"] = lambda: stages["batch"]().map(self.finish_batch, num_parallel_calls=calls)
        return stages

    def _record_stages(self, task: Task, plan: Plan, request: Request) -> Stages:
        source, size = self.source(request.mode), plan.replica_batch_size(request.worker)
        parse = task.parser(source, request.mode)

        def records(then: Callable[[tf.Tensor, Rows], Any]) -> tf.data.Dataset:
            def diagnose(record: tf.Tensor) -> tf.Tensor:
                return task.diagnose(source, request.mode, record)

            return parsed_records(
                source, plan, request.worker, request.start_step, self.config, then, diagnose
            )

        def parse_row(record: tf.Tensor, row: Rows) -> tuple[tf.Tensor, Example]:
            return row.replica_batch_size, _completed(parse(record, row.seed), row, plan, request)

        return {
            "read": lambda: records(lambda record, row: record),
            "parse": lambda: records(parse_row),
            "batch": lambda: stack_examples(
                records(parse_row), size, task.static_padding(source, request.mode)
            ),
        }

    def _table_stages(self, task: TableTask, plan: Plan, request: Request) -> Stages:
        size, threads = plan.replica_batch_size(request.worker), self.config.threads
        read, parse = self.source(request.mode).reader(), task.parser(request.mode)

        def mapped(function: Callable[[Rows], Any]) -> tf.data.Dataset:
            rows = plan.rows(request.worker, request.start_step, about=_TABLE_ROWS_A_CALL)
            return rows.map(function, num_parallel_calls=threads)

        def parse_rows(rows: Rows) -> tuple[tf.Tensor, Example]:
            return rows.replica_batch_size, _completed(parse(read(rows.record)), rows, plan, request)

        def split(replica_batch_size: tf.Tensor, parsed: Example) -> tf.data.Dataset:
            def share(first: tf.Tensor, end: tf.Tensor) -> Example:
                features, labels = tf.nest.map_structure(lambda rows: rows[first:end], parsed)
                valid = {"valid": features.pop("valid")} if "valid" in features else {}
                features, labels = task.collate(features, labels, request.mode)
                return tf.nest.map_structure(
                    lambda batch: tf.ensure_shape(batch, [size, *batch.shape[1:]]),
                    ({**features, **valid}, labels),
                )

            starts = _share_starts(replica_batch_size)
            shares = tf.data.Dataset.from_tensor_slices((starts[:-1], starts[1:]))
            return shares.map(share, num_parallel_calls=threads)

        stages: Stages = {
            "read": lambda: mapped(lambda rows: read(rows.record)),
            "parse": lambda: mapped(parse_rows),
            "batch": lambda: mapped(parse_rows).flat_map(split),
        }
        # AutoGraph would spend seconds rewriting functions that have no Python control flow on tensors.
        return {name: without_autograph(build) for name, build in stages.items()}


def _share_starts(replica_batch_size: tf.Tensor) -> tf.Tensor:
    """Returns the rows at which a share begins, and then n, given each row's share size [n]."""
    row = tf.range(tf.size(replica_batch_size, tf.int64))
    changes = tf.not_equal(
        replica_batch_size, tf.concat([tf.zeros(1, tf.int64), replica_batch_size[:-1]], axis=0)
    )
    run_start = tf.gather(tf.where(changes)[:, 0], tf.cumsum(tf.cast(changes, tf.int32)) - 1)
    return tf.where(tf.concat([tf.equal((row - run_start) % replica_batch_size, 0), [True]], axis=0))[:, 0]


def _completed(example: Any, rows: Rows, plan: Plan, request: Request) -> Example:
    """Checks what a task parsed, and adds `valid` to a stream that ends."""
    if not (
        isinstance(example, tuple)
        and len(example) == 2
        and all(isinstance(part, Mapping) for part in example)
    ):
        raise ConfigError(f"parse must return (features, labels), two dicts, but returned {example!r}.")
    features, labels = map(dict, example)
    if "valid" in features:
        raise ConfigError("parse returned a feature named 'valid', which the pipeline adds. Rename it.")
    if plan.epochs is not None:
        features["valid"] = rows.valid
    return features, {} if request.mode == "predict" else labels


def _on_service(dataset: tf.data.Dataset, address: str) -> tf.data.Dataset:
    """Runs `dataset` on the service's workers. The dispatcher deals out the plan's runs of steps."""
    service = tf.data.experimental.service
    return dataset.apply(service.distribute(service.ShardingPolicy.DYNAMIC, address, compression=None))
