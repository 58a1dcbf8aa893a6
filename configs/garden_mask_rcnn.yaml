# Model Garden's MaskRCNNTask, with its default anchors. scripts/train_garden.py trains and scores it.
task: detection
layout: model_garden
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 4
image_size: 1024
use_instance_mask: true
scale_range: [0.8, 1.25]
