# MMOCR's TextSnake on ResNet-50, on CTW1500: see docs/benchmarks.md.
_base_ = ["mmocr::textdet/textsnake/textsnake_resnet50_fpn-unet_1200e_ctw1500.py", "_base_/textsnake.py"]

published = "textdet/textsnake/textsnake_resnet50_fpn-unet_1200e_ctw1500.py"
vars().update(_base_.pop("speed_ups"))
