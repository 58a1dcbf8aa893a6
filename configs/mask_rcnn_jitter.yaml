# Mask R-CNN with large-scale jitter, for long schedules.
task: detection
files: {train: data/coco/train, eval: data/coco/val}
batch_size: 4
use_instance_mask: true
image_size: [1024, 1024]
scale_range: [0.1, 2.0]  # Times the fitting scale. A larger image is cropped at random, a smaller one padded.
noise_probability: 0
