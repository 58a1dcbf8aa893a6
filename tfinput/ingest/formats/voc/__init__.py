"""Pascal VOC: an XML `document` for each image, which `reader` gathers."""
