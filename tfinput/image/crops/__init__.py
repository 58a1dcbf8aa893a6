"""Images whose labels do not say where anything is: one window of each, finished as bytes on the host.

`cropper` has the order. It draws one of the `windows`, which `resizing` decodes and brings to the output's size. Then
come the `operations` that one of the `policies` picks, erasing, and `mixing` with a partner. Each image is compiled
alone, so it stays in the CPU's cache and pays only for the operations that it drew. A batch is only normalised.
"""
