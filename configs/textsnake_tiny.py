# TextSnake on ResNet-18 with a narrow neck: learns on a laptop CPU in minutes.
_base_ = ["textsnake_custom.py"]
recipe = "textsnake_tiny"

model = dict(
    backbone=dict(depth=18, frozen_stages=1, norm_eval=False, init_cfg=dict(checkpoint="timm://resnet18.tv_in1k")),
    neck=dict(in_channels=[64, 128, 256, 512], out_channels=16),
    det_head=dict(in_channels=16),
)
optim_wrapper = dict(optimizer=dict(lr=1e-3))

scale_rule = dict(small_text_height=14, max_photo_side=1024)
_base_.train_pipeline[0].update(window=256, max_angle=10)
