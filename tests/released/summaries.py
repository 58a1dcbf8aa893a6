"""Sums a stream up as {key: [dtype and shape, hash, *numbers]}, in which only the first entry is always there."""

import hashlib
import json

import numpy as np

STEPS = 6


def of_spec(dataset):
    """Gives each key's dtype and static shape. Nothing is run, so nothing is compiled."""
    return {key: [f"{spec.dtype.name} {spec.shape.as_list()}"] for key, spec in _leaves(dataset.element_spec)}


def of_batches(dataset, drawn=()):
    """Gives each key's dtype, shapes and values in the first steps, but no values for names that start as `drawn`."""
    steps = [dict(_leaves(batch)) for batch in dataset.take(STEPS)]
    summary = {}
    for key in steps[0]:
        tensors = [step[key] for step in steps]
        shapes = [str(tensor.shape.as_list()) for tensor in tensors]
        summary[key] = [" ".join([tensors[0].dtype.name, *(shapes if len(set(shapes)) > 1 else shapes[:1])])]
        if not any(name.startswith(drawn) for name in key.replace(".", "/").split("/")):
            summary[key] += _digest(np.concatenate([tensor.numpy().ravel() for tensor in tensors]), key)
    return summary


def are_pixels(key):
    """Whether a key holds resampled pixels, which a release may round otherwise."""
    return key.endswith(("images", "pixel_values", "masks"))


def _leaves(value, path=()):
    if isinstance(value, tuple | dict):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(part, (*path, str(key)))
    else:
        yield "/".join(path), value


def _digest(values, key):
    """Returns a hash of whole numbers. Floats and pixels give their count, their norm and three projections."""
    if values.dtype.kind != "f" and not are_pixels(key):
        return [hashlib.sha256(json.dumps(values.tolist()).encode()).hexdigest()[:12]]
    # A sum with random signs moves by about the norm of any change, wherever that is.
    signs = np.random.RandomState(0).choice([-1.0, 1.0], (3, len(values)))
    numbers = [np.linalg.norm(values.astype(float)), *signs @ values.astype(float)]
    return [f"{len(values)} values", *(float(f"{number:.8g}") for number in numbers)]
