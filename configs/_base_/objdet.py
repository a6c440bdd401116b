_base_ = ["loaders.py"]

train_dataloader = dict(collate_fn=dict(type="collate_objects"), dataset=dict(task="objdet"))
val_dataloader = test_dataloader = dict(
    batch_size=2, collate_fn=dict(type="collate_to_score"), dataset=dict(task="objdet")
)
val_evaluator = dict(type="BoxScores", choose_threshold=True)
test_evaluator = dict(type="BoxScores")
auto_scale_lr = dict(base_batch_size=32)
