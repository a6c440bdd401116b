# SATRN at MMOCR's size, for your own crops.
_base_ = ["mmocr::textrecog/satrn/_base_satrn_shallow.py", "_base_/textrecog.py"]
recipe = "satrn_custom"

dictionary = dict(dict_file="auto")
model = dict(type="FastSATRN", ctc_weight=1.0, encoder=dict(n_position="auto"), decoder=dict(max_seq_len="auto"))
optim_wrapper = dict(optimizer=dict(lr=5e-4))

_load = dict(type="LoadLine", line_height=32, max_width="auto")
_pack = dict(type="PackTextRecogInputs", meta_keys=("img_path", "ori_shape", "img_shape", "valid_ratio"))
train_pipeline = [_load, dict(type="JitterLine"), dict(type="Recolour", invert=0.1), _pack]
test_pipeline = [_load, _pack]
tta_pipeline = [dict(type="TestTimeAug", transforms=[[_load, dict(_load, upside_down=True)], [_pack]])]
