"""Gives the CPU time an example of this checkout over another's, or over its own without `enable_op_determinism`.

Under 1 is cheaper. Each side uses its own converter and its own configs/. The batches are not compared.
Pixels are cached only in the cases that end in -cached, which run only if they are named.
"""

from benchmarks.cases import CASES, keys_of, stream
from benchmarks.harness import ROOT, absolute, command_line, medians, race, ratio, scaled, spawn
from benchmarks.inputs import Inputs

DETERMINISM = "import tfinput, tensorflow as tf; tf.config.experimental.enable_op_determinism()"


def main() -> None:
    parser = command_line(__doc__, CASES)
    other = parser.add_mutually_exclusive_group(required=True)
    other.add_argument("--checkout", type=absolute, help="the root of another tfinput")
    other.add_argument("--determinism", action="store_true")
    parser.set_defaults(cases=[name for name in CASES if not name.endswith("-cached")])
    args = parser.parse_args()
    inputs, checkout = Inputs(args.data, args.work), args.checkout or ROOT
    if not (checkout / "tfinput").is_dir():
        parser.error(f"{checkout} holds no tfinput/")

    print(f"{'':22}{'CPU ms: other':>14}{'this':>9}{'CPU, this over other':>24}{'wall':>24}{'peak MiB':>16}")
    for name in args.cases:
        examples = scaled(CASES[name].examples, args.scale)
        sides = {
            "other": spawn(stream, keys_of(name, inputs, checkout), examples, checkout=checkout),
            "this": spawn(stream, keys_of(name, inputs), examples, DETERMINISM if args.determinism else ""),
        }
        theirs, ours = race(sides, args.rounds).values()
        before, after = medians(theirs), medians(ours)
        print(
            f"{name:22}{before['cpu']:14.3f}{after['cpu']:9.3f}{ratio('cpu', ours, theirs):>24}"
            f"{ratio('wall', ours, theirs):>24}{before['peak_mib']:10.0f}{after['peak_mib']:6.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
