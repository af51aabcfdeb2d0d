"""Inference of each file's split, each column's role and the image format. Nothing else infers."""
