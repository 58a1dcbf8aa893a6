"""Records what a release gives for the cases that expected.json lacks:

    git worktree add ../release TAG
    python -m tests.released.record ../release

A case is recorded with the first release that has it. For a fix that CHANGELOG.md lists, delete the case's
entry, and record it with the fix.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

EXPECTED = Path(__file__).resolve().with_name("expected.json")


def record(release):
    sys.path.insert(0, str(release))
    os.environ["PYTHONPATH"] = str(release)  # For the converter's process.
    import tfinput
    from tests.released.cases import CASES
    from tests.released.data import write_all

    if Path(tfinput.__file__).parents[1] != release:
        sys.exit(f"{release} is no checkout of tfinput")
    known = json.loads(EXPECTED.read_text())
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TFINPUT_CACHE"] = os.path.join(folder, "cache")
        os.chdir(folder)
        write_all(Path(folder))
        found = {case: known.get(case) or summarise() for case, summarise in CASES.items()}
    lines = (f"{json.dumps(case)}: {json.dumps(summary, sort_keys=True)}" for case, summary in found.items())
    EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
