# MMDetection's SSD300, for your own objects.
_base_ = ["mmdet::_base_/models/ssd300.py", "_base_/objdet.py"]

model = dict(
    type="FastSSD",
    classes="auto",
    # These weights were trained on inputs divided by ImageNet's deviation; MMDetection's Caffe weights were not.
    data_preprocessor=dict(std=[58.395, 57.12, 57.375]),
    backbone=dict(type="ImageNetVGG", init_cfg=dict(checkpoint="timm://vgg16.tv_in1k")),
    bbox_head=dict(num_classes="auto"),
)
_rates = dict(neck=dict(lr_mult=4), bbox_head=dict(lr_mult=4))
optim_wrapper = dict(optimizer=dict(lr=1e-4), paramwise_cfg=dict(custom_keys=_rates))

# No flips: they would turn "keep left" into "keep right".
train_pipeline = [
    dict(type="LoadScene", input_width=300, input_height=300, window=300, zoom=(0.5, 2.0)),
    dict(type="Recolour"),
    dict(type="SomeOf", k=(0, 1), transforms=[dict(type="GaussianNoise"), dict(type="RandomBlur")]),
]
test_pipeline = [dict(type="LoadPicture", input_width=300, input_height=300)]
