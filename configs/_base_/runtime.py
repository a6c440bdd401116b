# "auto" is filled in from the data, the time budget and the machine. An explicit value always wins.
default_scope = "mmocr"
randomness = dict(seed=0)
env_cfg = dict(mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0), dist_cfg=dict(backend="nccl"))
compile_model = "auto"

optim_wrapper = dict(
    type="MixedPrecision",
    dtype="auto",
    optimizer=dict(type="AdamW", lr=1e-3, betas=(0.9, 0.98), weight_decay=0.05, fused=True),
    clip_grad=dict(max_norm=1.0),
)
train_cfg = dict(type="BudgetLoop", max_epochs="auto", warmup=0.05, average=0.03)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
