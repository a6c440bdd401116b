import sys

from ocrforge.cli import main

if __name__ == "__main__":
    sys.exit(main(["prepare_dataset", *sys.argv[1:]]))
