# YOLOX at 640: mosaics that turn and shear, each mixed with another, as bytes and without anchors.
task: detection
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 16
image_size: 640
dtype: uint8
pad_value: 114
anchor_targets: none
max_num_instances: 400  # Two mosaics hold about eight times the objects.
# 300 epochs of COCO at this batch size, of which the last 15 have neither. Count yours from input_fn.steps().
mosaic_probability: {0: 1, 2107000: 0}
mixup_probability: {0: 1, 2107000: 0}
scale_range: [0.1, 2.0]
translation: 0.1
rotation: 10
shear: 2
# YOLOX adds to hue, saturation and value. These shift and scale them by about as much.
hue: 0.028
saturation: 0.25
brightness: 0.25
noise_probability: 0
min_box_size: 1
