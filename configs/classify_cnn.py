# A small CNN from scratch: downloads nothing.
_base_ = ["classify_signs.py"]

model = dict(
    backbone=dict(_delete_=True, type="SmallCNN", channels=[32, 96, 128], depths=[2, 2, 1]), grid=3, dropout=0.2
)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
scale_rule = dict(min_side=48, max_side=96)
