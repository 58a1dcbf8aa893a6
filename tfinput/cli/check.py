"""`tfinput check`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from tfinput.cli.convert import AnnotationsOption, with_reading_flags
from tfinput.errors import DataError, escaped
from tfinput.ingest.model.options import Options


@with_reading_flags
def check(
    annotations: AnnotationsOption,
    images: Annotated[Path | None, typer.Option(help="The folder of the images, to check them too.")] = None,
    *,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    **options: Any,
) -> None:
    """Run the converter's checks without converting, on every split unless one is named. Exits with 1 on errors."""
    from tfinput.ingest.checks import splits_to_check

    reading = Options(images=images, progress=True, **options)
    splits = splits_to_check(annotations, reading)
    if not splits:
        report = _report(annotations, reading, as_json)
    else:
        reports = {}
        for split in splits:
            if not as_json:
                print(f"== {escaped(split)} ==", flush=True)
            reports[split] = _report(
                annotations, dataclasses.replace(reading, split=split), as_json, goes_on=True
            )
        failed = [split for split in splits if not reports[split]["ok"]]
        report = {"ok": not failed, "annotations": str(annotations), "splits": reports}
        if not as_json:
            print(f"Errors in {escaped(', '.join(failed))}." if failed else "No errors in any split.")
    if as_json:
        print(json.dumps(report, indent=2))
    raise typer.Exit(0 if report["ok"] else 1)


def _report(annotations: Path, options: Options, as_json: bool, *, goes_on: bool = False) -> dict[str, Any]:
    """Checks one split, and prints the result unless it is wanted `as_json`. `goes_on` says that others follow."""
    import msgspec

    from tfinput.ingest.checks import check as run
    from tfinput.ingest.report import Finding

    try:
        summary = run(annotations, options)
    except DataError as error:
        if not (as_json or goes_on):
            raise
        if not as_json:
            print(f"error: {error}\n")
        finding = Finding("unusable_file", "error", "The file cannot be used", 1, [str(error)], remedy="")
        return {"ok": False, "annotations": str(annotations), "findings": [msgspec.to_builtins(finding)]}
    if not as_json:
        verdict = "No errors." if summary.ok else "The errors above would stop `tfinput convert`."
        unchecked = "" if summary.images_checked else " Pass --images to check the images too."
        print(f"{summary}\n\n{verdict}{unchecked}", end="\n\n" if goes_on else "\n", flush=True)
    return msgspec.to_builtins(summary)
