"""COCO JSON: its structure (`annotations`), its masks (`segmentation`), and boxes in another form (`box_format`)."""
