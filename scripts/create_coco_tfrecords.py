"""Converts a COCO data set to TFRecords. The same as `tfinput convert`, with the same flags."""

import sys

from tfinput.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "convert")
    main()
