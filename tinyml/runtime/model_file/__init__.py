"""The model file, which docs/model-file.md specifies."""
