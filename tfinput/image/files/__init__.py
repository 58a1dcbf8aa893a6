"""Image files: `decoding` their pixels, turning them upright by their `exif`, their `ids`, and `photos` as a source."""
