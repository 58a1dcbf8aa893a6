# RetinaNet at 640x640: nine anchors a cell on levels 3 to 7, and a class for every anchor.
task: detection
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 4
image_size: [640, 640]
noise_probability: 0
scale_range: [0.8, 1.2]
anchor_targets: single_stage
min_level: 3
max_level: 7
num_scales: 3
anchor_scale: 4
rpn_positive_overlap: 0.5
rpn_negative_overlap: 0.4  # Anchors between the two are ignored.
