"""`python stock.py CONFIG`: what MMOCR's tools/train.py does, with only the patches that let it run."""

import sys

from mmengine.config import Config
from mmengine.runner import Runner

import ocrforge.compat  # noqa: F401

if __name__ == "__main__":
    Runner.from_cfg(Config.fromfile(sys.argv[1])).train()
