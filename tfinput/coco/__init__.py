"""COCO files in, TFRecords out, and predictions back to COCO results."""
