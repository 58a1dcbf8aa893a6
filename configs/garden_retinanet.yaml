# Model Garden's RetinaNetTask. In this layout, single_stage also brings that task's anchors and thresholds.
task: detection
layout: model_garden
anchor_targets: single_stage
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 4
image_size: 640
scale_range: [0.8, 1.2]
