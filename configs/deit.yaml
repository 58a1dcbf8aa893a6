# DeiT's recipe for vision transformers on ImageNet, with timm's RandAugment.
task: classification
files: data/imagenet
batch_size: 1024
interpolation: bicubic
auto_augment: rand
erase_probability: 0.25
mixup_alpha: 0.8
cutmix_alpha: 1
label_smoothing: 0.1
repeats: 3
