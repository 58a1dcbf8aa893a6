# Faster R-CNN with an FPN: boxes only, with little padding and small targets.
task: detection
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 4
noise_probability: 0
skip_empty_images: true
group_by_orientation: true  # Portrait batches are 1344x832.
anchor_targets: sparse  # Only the 256 drawn anchors. See tfinput.gather_at_anchors.

# For long-tailed data such as LVIS, repeat the images of classes that are rarer than this.
# repeat_factor_threshold: 0.001
