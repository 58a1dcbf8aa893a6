"""The entry point, which turns a user's mistake into a message with no traceback."""

import os
import sys

import typer

from tfinput.cli.check import check
from tfinput.cli.convert import convert
from tfinput.errors import ConfigError, DataError, plain

app = typer.Typer(
    help="Fast, exactly reproducible tf.data input pipelines.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(convert)
app.command()(check)


@app.callback()
def quiet_tensorflow() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (ConfigError, DataError, OSError) as error:
        print("\n".join(map(plain, str(error).split("\n"))), file=sys.stderr)
        sys.exit(1)
