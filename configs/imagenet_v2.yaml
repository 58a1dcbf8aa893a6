# torchvision's second ImageNet recipe. It trains at 176, and evaluates at 224 from 232.
task: classification
files: data/imagenet
batch_size: 1024
image_size: 176
eval_image_size: 224
eval_crop: 0.9655
auto_augment: trivial
erase_probability: 0.1
mixup_alpha: 0.2
cutmix_alpha: 1
label_smoothing: 0.1
repeats: 4
