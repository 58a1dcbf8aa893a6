# Mask R-CNN with Simple Copy-Paste: two images get large-scale jitter, and objects of one go onto the other.
task: detection
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 4
use_instance_mask: true
image_size: [1024, 1024]
scale_range: [0.1, 2.0]
noise_probability: 0
copy_paste_probability: 1
min_box_size: 1
min_visibility: 0.05
