"""Rendered, labelled text. Nothing here imports torch or an mm* package."""
