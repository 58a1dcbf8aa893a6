# CIFAR's usual recipe: pad by 4 black pixels, crop 32 again, and flip. Evaluation gets the whole image.
task: classification
files: data/cifar10  # A prepared TensorFlow Datasets folder, or a folder of classes.
batch_size: 128
image_size: 32
crop_area: [1, 1]
crop_ratio: [1, 1]
crop_padding: 4
eval_crop: 1
mean: [0.4914, 0.4822, 0.4465]
stddev: [0.247, 0.2435, 0.2616]
