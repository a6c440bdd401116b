# A small SATRN on a stem for long lines: learns on a laptop CPU in minutes.
_base_ = ["satrn_custom.py"]
recipe = "satrn_tiny"

_size = dict(d_model=128, d_inner=256, n_head=4, d_k=32, d_v=32, dropout=0.0)
model = dict(
    ctc_guidance=0.6,
    data_preprocessor=dict(standardise=True),
    backbone=dict(_delete_=True, type="LineStem", channels=[32, 64, 96, 128], depths=[1, 2, 2, 1]),
    encoder=dict(n_layers=2, **_size),
    decoder=dict(n_layers=2, d_embedding=128, **_size),
)
optim_wrapper = dict(optimizer=dict(lr=4e-3))
