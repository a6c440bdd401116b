_base_ = ["loaders.py"]

train_dataloader = dict(collate_fn=dict(type="collate_snakes"), dataset=dict(task="textdet"))
val_dataloader = test_dataloader = dict(batch_size=1, dataset=dict(task="textdet"))
val_evaluator = dict(type="DetectionScores")
test_evaluator = dict(type="DetectionScores")
auto_scale_lr = dict(base_batch_size=16)
