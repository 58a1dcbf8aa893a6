"""Detection records, and their way to images, boxes, masks and anchor targets."""
