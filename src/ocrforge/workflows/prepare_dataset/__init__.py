"""Public benchmarks, laid out as MMOCR's configs expect them."""
