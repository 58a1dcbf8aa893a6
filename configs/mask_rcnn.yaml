# Mask R-CNN with an FPN on COCO: images fitted into 832x1344, flipped half the time, with pixel noise.
# `tfinput convert --output data/coco/train` (and val) writes the records. docs/detection.md explains each key.
task: detection
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 4  # Over all replicas.
use_instance_mask: true

# Send compact batches, and call input_fn.finish in the train step, to spare the host most of its work.
# finish_on: device
