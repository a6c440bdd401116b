# MMOCR's SATRN-small, from SynthText and MJSynth to six test sets: see docs/benchmarks.md.
_base_ = ["mmocr::textrecog/satrn/satrn_shallow-small_5e_st_mj.py", "_base_/satrn.py"]

published = "textrecog/satrn/satrn_shallow-small_5e_st_mj.py"
vars().update(_base_.pop("speed_ups"))
