# Ultralytics' default recipe at 640: mosaic, scale, shift, colour and flip, as bytes and without anchors.
task: detection
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 16
image_size: 640
dtype: uint8
pad_value: 114
anchor_targets: none
max_num_instances: 400  # A mosaic holds about four times the objects.
# 100 epochs of COCO at this batch size, of which the last 10 have no mosaic. Count yours from input_fn.steps().
mosaic_probability: {0: 1, 665000: 0}
scale_range: [0.5, 1.5]
translation: 0.1
hue: 0.015
saturation: 0.7
brightness: 0.4
noise_probability: 0
min_box_size: 2
min_visibility: 0.1
