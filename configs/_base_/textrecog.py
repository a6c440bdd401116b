_base_ = ["loaders.py"]

train_dataloader = dict(
    batch_sampler=dict(type="SameWidthBatches", rendered_share=0.35),
    collate_fn=dict(type="collate_lines", dictionary="auto"),
    dataset=dict(type="LineFolder", task="textrecog", rendered_characters="auto"),
)
val_dataloader = test_dataloader = dict(batch_size=512, dataset=dict(task="textrecog"))
default_hooks = dict(glyph_start=dict(type="GlyphStart"))
val_evaluator = dict(type="RecognitionScores")
test_evaluator = dict(type="RecognitionScores")
tta_model = dict(type="EncoderDecoderRecognizerTTAModel")
auto_scale_lr = dict(base_batch_size=128)
