"""Time OpenCV's LINE-2D on a folder's `part.png` and `scene*.png`. It needs opencv-contrib.

usage: line2d.py FOLDER MIN_SCALE LARGEST_SCALE
"""

import json
import sys
import time
from pathlib import Path

import cv2
import numpy as np

ANGLE_STEP, SCALE_STEP = 15, 0.1  # degrees, and in the logarithm: as for the 3-D peer
THRESHOLD = 80  # % of a template's features, likewise


def main() -> None:
    """Print the number of templates and each scene's seconds, as JSON."""
    folder, (least, most) = Path(sys.argv[1]), np.log(np.array(sys.argv[2:], float))
    cv2.setNumThreads(1)
    detector = vars(cv2)["linemod"].getDefaultLINE()
    part = cv2.imread(str(folder / "part.png"))
    middle, side = len(part) / 2, 2 * len(part)
    for scale in np.exp(np.arange(least, most + SCALE_STEP / 2, SCALE_STEP)):
        for angle in range(0, 360, ANGLE_STEP):
            affine = cv2.getRotationMatrix2D((middle, middle), angle, scale)
            affine[:, 2] += middle
            view = cv2.warpAffine(part, affine, (side, side), borderMode=cv2.BORDER_REPLICATE)
            detector.addTemplate([view], "part", None)
    seconds = []
    for image in (cv2.imread(str(path)) for path in folder.glob("scene*.png")):
        start = time.perf_counter()
        detector.match([image], THRESHOLD)
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"templates": detector.numTemplates(), "seconds": seconds}))


if __name__ == "__main__":
    main()
