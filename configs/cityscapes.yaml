# Cityscapes' 19 classes, from its leftImg8bit and gtFine folders as they are downloaded, with mmsegmentation's crop.
task: segmentation
files: data/cityscapes
label_images: "*_labelIds.png"  # Each image also has a colour map and a map of instances.
batch_size: 8
image_size: [512, 1024]
max_class_share: 0.75
brightness: 0.125
contrast: 0.5
saturation: 0.5
hue: 0.1
label_values:  # In the order of the benchmark's train ids.
  7: road
  8: sidewalk
  11: building
  12: wall
  13: fence
  17: pole
  19: traffic light
  20: traffic sign
  21: vegetation
  22: terrain
  23: sky
  24: person
  25: rider
  26: car
  27: truck
  28: bus
  31: train
  32: motorcycle
  33: bicycle
ignore_values: [0, 1, 2, 3, 4, 5, 6, 9, 10, 14, 15, 16, 18, 29, 30]
