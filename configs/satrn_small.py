# A mid-sized SATRN on a stem for long lines: learns the most in minutes on a GPU.
_base_ = ["satrn_tiny.py"]
recipe = "satrn_small"

_size = dict(d_model=256, d_inner=512, n_head=8, d_k=32, d_v=32, dropout=0.1)
model = dict(
    backbone=dict(channels=[64, 128, 192, 256], depths=[1, 2, 3, 2]),
    encoder=dict(n_layers=3, **_size),
    decoder=dict(n_layers=2, d_embedding=256, **_size),
)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
