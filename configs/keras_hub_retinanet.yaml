# KerasHub's RetinaNet, which makes its own anchor targets. scripts/train_keras_hub.py trains and exports it.
task: detection
layout: keras_hub
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 4
image_size: 640
scale_range: [0.8, 1.2]
