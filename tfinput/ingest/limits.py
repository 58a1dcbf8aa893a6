"""Bounds on the input, above what real data sets need and below what would exhaust memory."""

# TensorFlow's decoders stop at 179 million RGB pixels, and libjpeg at 65,500 a side.
PIXELS = 150_000_000
SIDE = 65_500
IMAGE_BYTES = 1 << 30
OBJECTS = 50_000
# Every object's mask is stored at full size, and a record must stay under protobuf's 2 GiB.
MASK_PIXELS = 500_000_000_000
POLYGON_POINTS = 100_000
# pycocotools allocates about 100 bytes for each pixel of a polygon's outline.
OUTLINE_PIXELS = 2_000_000
SEGMENTATION_BYTES = 16 << 20
# Batches carry labels as float32.
LABEL = 1 << 24
KEYPOINTS = 1_000
# A YOLO or VOC label file. One of LabelMe may hold its image, and so has IMAGE_BYTES.
LABEL_FILE_BYTES = 32 << 20
YAML_BYTES = 1 << 20
IMAGE_LIST_BYTES = 1 << 30
# Of a format that numbers its classes from 0.
CLASSES = 100_000
