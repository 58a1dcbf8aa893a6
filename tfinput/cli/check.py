"""`tfinput check`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from tfinput.cli.convert import AnnotationsOption, with_reading_flags
from tfinput.errors import DataError
from tfinput.ingest.model.options import Options


@with_reading_flags
def check(
    annotations: AnnotationsOption,
    images: Annotated[Path | None, typer.Option(help="The folder of the images, to check them too.")] = None,
    *,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    **options: Any,
) -> None:
    """Run the converter's checks without converting. Exits with 1 on errors."""
    import msgspec

    from tfinput.ingest.checks import check as run
    from tfinput.ingest.report import Finding

    try:
        summary = run(annotations, Options(images=images, progress=True, **options))
    except DataError as error:
        if not as_json:
            raise
        finding = Finding("unusable_file", "error", "The file cannot be used", 1, [str(error)], remedy="")
        report = {"ok": False, "annotations": str(annotations), "findings": [msgspec.to_builtins(finding)]}
        print(json.dumps(report, indent=2))
        raise typer.Exit(1) from None

    if as_json:
        print(json.dumps(msgspec.to_builtins(summary), indent=2))
    else:
        verdict = "No errors." if summary.ok else "The errors above would stop `tfinput convert`."
        print(
            f"{summary}\n\n{verdict}{'' if summary.images_checked else ' Pass --images to check the images too.'}"
        )
    raise typer.Exit(0 if summary.ok else 1)
