# torchvision's first ImageNet recipe: a random resized crop and a flip, and 256 to 224 for evaluation.
task: classification
files: data/imagenet  # train/ and val/, each with a folder for each class.
batch_size: 256
