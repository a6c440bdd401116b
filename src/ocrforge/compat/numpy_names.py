"""NumPy 2 dropped `sctypes`, which imgaug reads on import, and `int0`, which MMOCR calls."""

import numpy as np


def apply() -> None:
    vars(np).setdefault("int0", np.intp)
    vars(np).setdefault(
        "sctypes",
        {
            "float": [np.float16, np.float32, np.float64, np.longdouble],
            "int": [np.int8, np.int16, np.int32, np.int64],
            "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
        },
    )
