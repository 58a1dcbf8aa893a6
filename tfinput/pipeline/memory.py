"""Lets TensorFlow reuse the memory of large batches."""

import os


def reuse_tensor_memory() -> None:
    """Asks for TensorFlow's pooling CPU allocator, unless the user chose or its runtime has already started.

    By default a tensor over 32 MB is mapped afresh and given back, and on a virtual machine the page faults
    can cost as much as all the work on the batch.
    """
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    # The pool's own limit of 64 GB would be a new one for the process.
    os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**24))
