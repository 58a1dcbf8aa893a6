# Keypoint R-CNN, with detectron2's short edges. The records come from COCO's person_keypoints files.
task: detection
files: {train: data/coco/people_train, eval: data/coco/people_val}
batch_size: 4
use_keypoints: true
image_size: [800, 1333]
short_edges: [640, 672, 704, 736, 768, 800]
group_by_orientation: true
noise_probability: 0
skip_empty_images: true
