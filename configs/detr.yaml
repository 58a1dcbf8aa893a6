# DETR in transformers, at about the sizes of its own image processor. scripts/score_detr.py runs it.
task: detection
layout: detr
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 2
image_size: [800, 1333]
group_by_orientation: true  # Portrait images are fitted into 1333x800.
