"""The `tfinput` command: one thin module a command, and the reports that they print.

Commands import their work when they run, so that `--help` is quick.
"""
