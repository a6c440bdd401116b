# All that the TextSnake rows change. It is under one key, since MMEngine lets no two bases set the same one.
speed_ups = dict(
    model=dict(type="FastTextSnake", as_stock=True, test_dtype="float32"),
    compile_model="auto",
    optim_wrapper=dict(type="MixedPrecision", dtype="auto"),
    train_cfg=dict(global_batch=4),  # the published runs had one GPU
    train_dataloader=dict(num_workers="auto", persistent_workers=False, collate_fn=dict(type="collate_stock_snakes")),
    val_dataloader=dict(num_workers="auto"),
    test_dataloader=dict(num_workers="auto"),
    default_hooks=dict(logger=dict(interval=None)),  # each line waits for the GPU
)
