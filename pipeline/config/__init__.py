"""Params: their schema, their validation, the presets, and reading and writing YAML."""
