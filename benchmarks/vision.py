"""Times the vision recipes against Model Garden, DALI, Ultralytics and each other, on the same images.

Each PYTHON is the interpreter of an environment with that peer: tf-models-official 2.20, nvidia-dali-cuda120 or
ultralytics. A peer whose PYTHON is not given is left out. The case `padding` counts pixels, and times nothing.
Only a case that ends in -cached has `cache_pixels` on, and then Ultralytics has its cache="ram".
"""

import statistics

from benchmarks import peers
from benchmarks.cases import VISION, keys_of, load, stream
from benchmarks.harness import Side, command_line, medians, once, race, ratio, scaled, spawn
from benchmarks.inputs import Inputs

PEERS = ("garden", "dali", "ultralytics")


def side(name: str, inputs: Inputs, pythons: dict[str, str], scale: float) -> Side:
    """Starts one of our cases, or a peer's, which is named PEER-RECIPE."""
    if name in VISION:
        return spawn(stream, keys_of(name, inputs), scaled(VISION[name].examples, scale))
    peer, _, recipe = name.partition("-")
    if peer == "garden":
        arguments = recipe, inputs.records("roomy"), scaled(100, scale)
    elif peer == "dali":
        arguments = recipe, inputs.coco(photos=recipe == "photos"), scaled(VISION[recipe].examples, scale)
    else:
        arguments = inputs.yolo(), recipe == "ram", scaled(192, scale)
    return spawn(getattr(peers, peer), *arguments, python=pythons[peer])


def padding(keys: dict) -> Side:
    def share(grouped: bool) -> float:
        batches = load(keys, batch_size=1, group_by_orientation=grouped)("predict")
        pixels = statistics.mean(float(each["image_info"][0, :2].numpy().prod()) for each in batches)
        return 1 - pixels / (832 * 1344)

    yield {"plain": share(False), "grouped": share(True)}


def main() -> None:
    parser = command_line(__doc__, [*VISION, "padding"])
    for peer in PEERS:
        parser.add_argument(f"--{peer}-python", metavar="PYTHON")
    args = parser.parse_args()
    inputs = Inputs(args.data, args.work)
    pythons = {peer: getattr(args, f"{peer}_python") for peer in PEERS}
    against = {
        name: [other for other in VISION[name].against if other in VISION or pythons[other.partition("-")[0]]]
        for name in args.cases
        if name in VISION
    }
    # The cases that share a baseline run in one race with it.
    races: dict[str, list[str]] = {}
    for name, others in against.items():
        races.setdefault([*others, name][0], []).extend([*others, name])

    for names in races.values():
        costs = race(
            {name: side(name, inputs, pythons, args.scale) for name in dict.fromkeys(names)}, args.rounds
        )
        for name, turns in costs.items():
            cost = medians(turns)
            size = f" {cost['megabytes']:6.2f} MB an example" if name in VISION else ""
            print(
                f"{name:22}{1e3 / cost['wall']:7.1f} /s {cost['cpu']:7.2f} CPU ms {cost['peak_mib']:6.0f} MiB{size}"
            )
            for other in filter(costs.__contains__, against.get(name, ())):
                over, under = ratio("cpu", turns, costs[other]), ratio("cpu", costs[other], turns)
                print(f"    CPU time over that of {other}: {over}; inverted: {under}", flush=True)
    if "padding" in args.cases:
        shares = once(padding, keys_of("host-part", inputs))
        print(
            "padding: {plain:.1%} of the pixels, and {grouped:.1%} with group_by_orientation".format(**shares)
        )


if __name__ == "__main__":
    main()
