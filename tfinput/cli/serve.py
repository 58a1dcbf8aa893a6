"""`tfinput serve`."""

import threading
from typing import Annotated

import typer

from tfinput.cli.quiet_start import with_quiet_start

app = typer.Typer(
    help="Run the tf.data service, which has no authentication.", no_args_is_help=True, rich_markup_mode=None
)

Host = Annotated[str, typer.Option(help="The address to listen on. Anyone who reaches it can run code here.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")]


@app.command()
@with_quiet_start
def dispatcher(host: Host = "127.0.0.1", port: Port = 5050) -> None:
    """Deal out the steps of each trainer's stream to the workers."""
    from tfinput.consumers.service import start_dispatcher

    _serve("Dispatcher", *start_dispatcher(host, port))


@app.command()
@with_quiet_start
def worker(
    dispatcher: Annotated[str, typer.Option(help="The dispatcher's HOST:PORT.")] = "127.0.0.1:5050",
    host: Host = "127.0.0.1",
    port: Port = 0,
) -> None:
    """Read and parse batches for the trainers."""
    from tfinput.consumers.service import start_worker

    _serve("Worker", *start_worker(dispatcher, host, port))


def _serve(role: str, server: object, address: str) -> None:
    """Holds on to `server`, which stops when it is freed."""
    print(f"{role} listening on {address}", flush=True)
    threading.Event().wait()
