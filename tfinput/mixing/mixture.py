"""The input_fn whose every step is one whole batch of one of its tasks."""

import copy
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from tfinput.consumers.continuity import StreamIdentity
from tfinput.consumers.keras import Selection
from tfinput.datasets import with_length
from tfinput.errors import ConfigError, escaped, nearest_hint
from tfinput.mixing import checks
from tfinput.mixing.config import MixConfig
from tfinput.mixing.datasets import PlainDataset
from tfinput.mixing.draws import Draws
from tfinput.mixing.joint_spec import TASK_ID, JointSpec, prefixed, under
from tfinput.pipeline.input_fn import InputFn, Request
from tfinput.pipeline.joined import REPORTED_STEPS, Share, describe_shares
from tfinput.pipeline.pipeline import AnyPipeline, Pipeline
from tfinput.pipeline.task import Batch, Preview
from tfinput.settings import Mode, as_mode, whole_number
from tfinput.tensors import Example, ExampleSpec, Specs, Tensors, visible
from tfinput.tracing import without_autograph

Member = AnyPipeline | PlainDataset

# Marks a compact batch's task. `task_id` will not do: two tasks of a head may finish differently.
_TASK_NUMBER = "task_number"
_LAST_STEP = 2**62


class Mixture(InputFn):
    """What `task: mixture` and `tfinput.mix` give.

    `tasks`, `heads`, `element_spec`, `evaluating` and `shares` are public, besides what every input_fn has.
    """

    def __init__(self, tasks: Mapping[str, Member], config: MixConfig) -> None:
        self.tasks, self.config = dict(tasks), config
        self._pipelines = {name: task for name, task in tasks.items() if isinstance(task, Pipeline)}
        self.heads = tuple(dict.fromkeys(config.heads.values()))
        self.prefetch = config.prefetch
        self._may_finish_on_device = any(task.finishes_on_device for task in tasks.values())
        self.finishes_on_device = self._may_finish_on_device
        self._evaluated: str | None = config.evaluated
        # Only the rows of a task's training batch depend on a request, so the first that asks settles these.
        self._known_specs: dict[str, ExampleSpec] = {}
        self._known_features: dict[str, Specs] = {}
        self._compact_specs: dict[str, ExampleSpec] = {}

    @property
    def element_spec(self) -> ExampleSpec:
        """The (features, labels) of a finished training batch. Finding it decodes no record."""
        features, labels = self.batches(Request("train", brief=True)).element_spec
        return features, visible(labels)

    def usual_prefetch(self, request: Request) -> int:
        # Asking a task opens its files for the mode, which one that does not run may lack.
        names = self.tasks if request.mode == "train" else self._held_out(request.mode)
        return max(min(self.tasks[name].usual_prefetch(request) for name in names), 1)

    def evaluating(self, task: str | None) -> "Mixture":
        """Returns the same mixture, with `task` as the one that evaluation and prediction run.

        With None they run every task in turn, and the host finishes the batches.
        """
        if task is not None and task not in self.tasks:
            raise ConfigError(f"The mixture has no task {task!r}. {nearest_hint(task, self.tasks)}")
        twin = copy.copy(self)
        twin._evaluated = task
        twin.finishes_on_device = task is not None and self._may_finish_on_device
        return twin

    def shares(self, step: int = 0) -> list[Share]:
        """Returns each task's share of the 1,000 steps from `step`, and its passes over its data in them."""
        step = whole_number("step", step, 0)
        shares = np.mean([self._draws.shares(step + later) for later in range(REPORTED_STEPS)], axis=0)
        firsts = self._draws.counts(step).tolist()
        return [
            Share(name, self.config.heads[name], share, _passes(task, first, REPORTED_STEPS * share))
            for (name, task), share, first in zip(self._trained.items(), shares.tolist(), firsts, strict=True)
        ]

    def steps(self, mode: str = "train") -> int:
        """Returns the steps in which the main task makes one pass, or those of the evaluated tasks."""
        if as_mode(mode) == "train":
            return self._steps_for(1)
        return sum(self.tasks[name].steps(mode) for name in self._held_out(as_mode(mode)))

    def stream_identity(self, batch_size: int | None = None) -> StreamIdentity:
        identity = {
            "tasks": list(self.tasks),
            **self.config.model_dump(include={"seed", "temperature", "size_cap"}),
        }
        for name, task in self.tasks.items():
            own = {"weight": self.config.tasks[name].weight, **task.stream_identity(batch_size)}
            identity |= prefixed(f"tasks.{name}", own)
        return identity

    def describe(self, mode: Mode, *, configured: bool = True) -> Iterable[str]:
        return describe_shares(self.shares()) if mode == "train" else ()

    def prepare(self) -> Iterator[str]:
        for name, task in self.tasks.items():
            yield from (f"{name} {line}" for line in task.prepare())

    def preview_batch(self, mode: Mode, features: Batch, labels: Batch) -> Preview | None:
        head = self.heads[features[TASK_ID][0, 0]]
        names = self.tasks if mode == "train" else self._held_out(mode)
        task = next(self.tasks[name] for name in names if self.config.heads[name] == head)
        shown = task.preview_batch(mode, features, under(head, labels))
        return [f"Head: {escaped(head)}", *shown] if isinstance(shown, list) else shown

    def keras_selection(self, select: Selection, model: object) -> Selection:
        """By default, a head whose task names one label as its output gives that alone."""
        if select.mode == "predict":
            return select
        heads = self.config.heads
        only = {name: key for name, task in self.tasks.items() if isinstance(key := task.keras_keys[1], str)}
        if select.outputs is None and only:
            outputs = [
                f"{heads[name]}.{key}"
                for name, (_, labels) in self._specs().items()
                for key in visible(labels)
                if key == only.get(name, key)
            ]
            select = dataclasses.replace(select, outputs=outputs)
        named = {key.partition(".")[0] for key in tf.nest.flatten(select.outputs or self.heads)}
        scored = [head for head in self.heads if head in named]
        run = self.config.drawn if select.mode == "train" else self._held_out("eval")
        checks.check_metrics(model, scored, {heads[name] for name in run})
        if select.mode == "train" or self._evaluated is not None:
            return select
        rows = dict.fromkeys(self.heads, 0)
        for name in run:
            rows[heads[name]] += _evaluated_rows(self.tasks[name])
        checks.check_measured(scored, rows)
        # Keras averages a head's loss over all rows, also those in which it is idle.
        scales = {head: sum(rows.values()) / own for head, own in rows.items() if own}
        return dataclasses.replace(select, label_weights=functools.partial(self.label_weights, scales=scales))

    def note_use(self, mode: Mode) -> None:
        if mode == "predict":
            return
        names = self.config.drawn if mode == "train" else self._held_out(mode)
        trained = []
        for name in names:
            if not isinstance(task := self.tasks[name], Pipeline):
                task.note_use(mode)
            elif mode == "eval":
                task.note_use(mode, name)
            else:
                trained.append(task.training_split(name))
        # One model learns from all of them, so no task's evaluation may hold what any task trains on.
        for task in self._pipelines.values():
            task.guard.train_on(trained)

    def batches(self, request: Request) -> tf.data.Dataset:
        return self._mixed(request) if request.mode == "train" else self._unmixed(request)

    @without_autograph
    def finish_batch(self, features: Tensors, labels: Tensors) -> Example:
        if _TASK_NUMBER not in features:
            for name in self.tasks:
                if under(self._slot(name), features):
                    return self._finish_unmixed(name, features, labels)
            raise ConfigError("finish takes a whole compact batch of this mixture, and this is not one.")
        if not self._compact_specs:
            with tf.init_scope():
                self._streams(Request("train", finished=False, brief=True))
        joint = self._joint(self._specs())

        def finish_as(name: str) -> Example:
            own = tf.nest.map_structure(
                _with_own_shape,
                self._own_part(name, features, labels),
                self._compact_specs[name] if labels else (self._compact_specs[name][0], {}),
            )
            return joint.complete(self._named(name, self._finished(name, own)), self._id(name))

        branches = [functools.partial(finish_as, name) for name in self.tasks]
        return tf.switch_case(tf.cast(features[_TASK_NUMBER][0, 0], tf.int32), branches)

    @without_autograph
    def label_weights(
        self, features: Tensors, labels: Tensors, scales: Mapping[str, float] | None = None
    ) -> Tensors:
        weights = {}
        for number, head in enumerate(self.heads):
            task = next(self.tasks[name] for name, own in self.config.heads.items() if own == head)
            drawn = tf.equal(features[TASK_ID][:, 0], number)
            own_labels = under(head, labels)
            own_weights = task.label_weights(features, own_labels)
            for key in own_labels:
                weight = tf.cast(own_weights.get(key, 1.0), tf.float32) * (scales or {}).get(head, 1)
                # Not a product: what a task makes of placeholders may be NaN.
                rows = drawn[(slice(None), *[None] * (weight.shape.rank - 1))]
                weights[f"{head}.{key}"] = tf.where(rows, weight, 0.0)
        return weights

    def keras_targets(self, labels: Tensors) -> Tensors:
        return {
            f"{head}.{key}": target
            for name, head in self.config.heads.items()
            for key, target in self.tasks[name].keras_targets(under(head, labels)).items()
        }

    @functools.cached_property
    def _draws(self) -> Draws:
        weights = self.config.weights(lambda: [_examples(task) for task in self.tasks.values()])
        return Draws(weights, self.config.seed)

    @functools.cached_property
    def _trained(self) -> dict[str, Member]:
        """The tasks as training runs them: endless, and with any ramp or schedule counted in the mixture's steps."""

        def own_step(number: int, step: int) -> int:
            return int(self._draws.counts(step)[number])

        tasks = dict(self.tasks)
        for number, (name, task) in enumerate(self.tasks.items()):
            if isinstance(task, Pipeline):
                tasks[name] = task.replanned(num_epochs=None).recounted(functools.partial(own_step, number))
        return tasks

    def _steps_for(self, epochs: int) -> int:
        # A task whose weight ends at 0 might never get there.
        number = int((self._draws.shares(_LAST_STEP) > 0).argmax())
        main = list(self._trained.values())[number]
        count = main.plan("train").steps_for(epochs) if isinstance(main, Pipeline) else epochs * main.steps()
        return self._draws.steps_until(number, count)

    def _mixed(self, request: Request) -> tf.data.Dataset:
        served = [name for name, task in self._pipelines.items() if task.config.service]
        if served and self.config.num_epochs:
            raise ConfigError(
                f"Task {served[0]!r} runs on the tf.data service, whose workers run ahead into later epochs, so "
                "num_epochs would not give each record once. Remove num_epochs, and train for a number of steps."
            )
        compact = self.finishes_on_device and not request.finished
        streams = self._streams(request)
        self._specs(request.batch_size)
        joint = self._joint({name: stream.element_spec for name, stream in streams.items()}, compact)
        completed = [
            self._completed(name, stream, joint, compact, **({_TASK_NUMBER: number} if compact else {}))
            for number, (name, stream) in enumerate(streams.items())
        ]
        replicas = request.worker.own_replicas
        drawn = self._draws.tasks(request.start_step, replicas)
        count = None
        if self.config.num_epochs is not None:
            count = max(self._steps_for(self.config.num_epochs) - request.start_step, 0) * replicas
            drawn = drawn.take(count)
        # sample_from_datasets builds the same op, behind a multinomial draw that costs two calls a step.
        return with_length(
            tf.data.Dataset.choose_from_datasets(completed, drawn, stop_on_empty_dataset=True), count
        )

    def _unmixed(self, request: Request) -> tf.data.Dataset:
        name = self._evaluated
        if name is None:
            return self._in_turn(request)
        stream = _stream(name, self.tasks[name], request)
        if self.finishes_on_device and not request.finished:
            return self._completed(name, stream, self._joint({name: stream.element_spec}, True), True)
        return self._completed(
            name, stream, self._joint_around(name, stream.element_spec, request.batch_size)
        )

    def _completed(
        self, name: str, stream: tf.data.Dataset, joint: JointSpec, compact: bool = False, **ids: int
    ) -> tf.data.Dataset:
        rename = self._slotted if compact else self._named
        renamed = stream.map(without_autograph(lambda *example: rename(name, example)))
        return joint.completed(renamed, self._id(name) | ids)

    def _held_out(self, mode: Mode) -> list[str]:
        """Returns the tasks that evaluation or prediction runs."""
        if self._evaluated is not None:
            return [self._evaluated]
        names = [name for name, task in self.tasks.items() if _has_files(task, mode)]
        if not names:
            raise ConfigError(f"No task of the mixture has files for {mode}. Add files: {{{mode}: PATTERN}}.")
        return names

    def _in_turn(self, request: Request) -> tf.data.Dataset:
        names, heads, streams, first = self._held_out(request.mode), self.config.heads, {}, request.start_step
        for name in names:
            task = self.tasks[name]
            streams[name] = _stream(name, task, dataclasses.replace(request, start_step=first, finished=True))
            first = first and max(first - _steps_of(task, request), 0)
        specs = {name: stream.element_spec for name, stream in streams.items()}
        for other in (other for other in self.tasks if other not in names):
            specs[other] = self._features(other, request.batch_size), {}
            if request.mode == "eval" and heads[other] not in map(heads.get, names):
                specs[other] = self._specs(request.batch_size)[other]
        joint = self._joint(specs)
        completed = [self._completed(name, stream, joint) for name, stream in streams.items()]
        return functools.reduce(tf.data.Dataset.concatenate, completed)

    def _finish_unmixed(self, name: str, features: Tensors, labels: Tensors) -> Example:
        features, finished_labels = self._finished(name, self._own_part(name, features, labels))
        own = features, finished_labels if labels else {}
        joint = self._joint_around(name, tf.nest.map_structure(tf.TensorSpec.from_tensor, own))
        return joint.complete(self._named(name, own), self._id(name))

    def _streams(self, request: Request) -> dict[str, tf.data.Dataset]:
        """Returns each task's training batches, from the first that the steps before have not used."""
        used = self._draws.counts(request.start_step).tolist()
        streams = {
            name: _stream(name, task, dataclasses.replace(request, start_step=first))
            for (name, task), first in zip(self._trained.items(), used, strict=True)
        }
        if not request.finished:
            self._compact_specs.update({name: stream.element_spec for name, stream in streams.items()})
        return streams

    def _specs(self, batch_size: int | None = None) -> dict[str, ExampleSpec]:
        """Returns the tasks' finished training specs, and checks that they fit together."""
        if not self._known_specs:
            with tf.init_scope():
                specs = {name: task.training_spec(batch_size) for name, task in self.tasks.items()}
            for name, spec in specs.items():
                checks.check_member(name, spec)
            checks.check_heads(specs, self.config.heads)
            bound = {name: task.splits.bound("train") for name, task in self._pipelines.items()}
            checks.check_classes(bound, self.config.heads)
            checks.check_vocabularies(bound)
            self._joint(specs)
            self._known_specs.update(specs)
        return self._known_specs

    def _features(self, name: str, batch_size: int | None) -> Specs:
        """Returns a task's training features, which is all that prediction needs. It opens no files for them."""
        if name not in self._known_features:
            with tf.init_scope():
                features = self.tasks[name].training_features(batch_size)
            checks.check_member(name, (features, {}))
            self._known_features[name] = features
        return self._known_features[name]

    def _joint(self, specs: Mapping[str, ExampleSpec], compact: bool = False) -> JointSpec:
        rename = self._slotted if compact else self._named
        per_token = [
            named
            for name, task in self._pipelines.items()
            for key in task.task.per_token_keys
            for named in (key, f"{self.config.heads[name]}.{key}")
        ]
        renamed = {name: rename(name, spec) for name, spec in specs.items()}
        return JointSpec(renamed, self.config.placeholders, per_token)

    def _joint_around(self, name: str, spec: ExampleSpec, batch_size: int | None = None) -> JointSpec:
        """Returns the structure of one task's evaluation or prediction, in which the other heads are idle."""
        heads, specs = self.config.heads, {name: spec}
        for other in (other for other in self.tasks if other != name):
            features, labels = (
                self._specs(batch_size)[other] if spec[1] else (self._features(other, batch_size), {})
            )
            # The head's own training labels get no placeholders, which would pass for real ones.
            specs[other] = features, {} if heads[other] == heads[name] else labels
        return self._joint(specs)

    def _finished(self, name: str, example: Example) -> Example:
        task = self.tasks[name]
        return task.finish_batch(*example) if task.finishes_on_device else example

    def _id(self, name: str) -> dict[str, int]:
        return {TASK_ID: self.heads.index(self.config.heads[name])}

    def _named(self, name: str, example: Example) -> Example:
        return example[0], prefixed(self.config.heads[name], example[1])

    def _slot(self, name: str) -> str:
        return f"task{list(self.tasks).index(name)}"

    def _slotted(self, name: str, example: Example) -> Example:
        """Keeps the tasks of a compact batch apart, so that each keeps its dtypes and its static shapes."""
        features, labels = (prefixed(self._slot(name), part) for part in example)
        return {**features, **({"valid": example[0]["valid"]} if "valid" in example[0] else {})}, labels

    def _own_part(self, name: str, features: Tensors, labels: Tensors) -> Example:
        return under(self._slot(name), features), under(self._slot(name), labels)


def _stream(name: str, task: Member, request: Request) -> tf.data.Dataset:
    stream = task.batches(
        dataclasses.replace(request, finished=request.finished or not task.finishes_on_device)
    )
    checks.check_member(name, stream.element_spec)
    return stream


def _with_own_shape(batch: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    # XLA compiles every branch for the rows at hand, which may be another task's.
    return tf.ensure_shape(batch, [None, *spec.shape[1:]])


def _has_files(task: Member, mode: Mode) -> bool:
    return not isinstance(task, Pipeline) or bool(getattr(task.config.files, mode) or task.config.files.eval)


def _steps_of(task: Member, request: Request) -> int:
    if isinstance(task, Pipeline):
        return task.plan(request.mode, request.batch_size).schedule.steps(1)
    return task.steps(request.mode)


def _examples(task: Member) -> int:
    return task.splits.count("train") if isinstance(task, Pipeline) else task.examples()


def _evaluated_rows(task: Member) -> int:
    return task.splits.count("eval") if isinstance(task, Pipeline) else task.count_rows()


def _passes(task: Member, first_step: int, steps: float) -> float | None:
    if isinstance(task, Pipeline):
        return task.plan("train").passes(first_step, steps)
    try:
        return steps / task.steps()
    except ConfigError:
        return None
