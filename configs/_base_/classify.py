_base_ = ["loaders.py"]

train_dataloader = dict(collate_fn=dict(type="collate_classes"), dataset=dict(task="classify"))
val_dataloader = test_dataloader = dict(
    batch_size=64, collate_fn=dict(type="collate_to_score"), dataset=dict(task="classify")
)
val_evaluator = dict(type="ClassScores")
test_evaluator = dict(type="ClassScores")
train_cfg = dict(patience=4)
auto_scale_lr = dict(base_batch_size=128)

model = dict(
    type="Classifier",
    classes="auto",
    data_preprocessor=dict(
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True, standardise=True
    ),
)
test_pipeline = [dict(type="LoadPicture", input_width="auto", input_height="auto")]
