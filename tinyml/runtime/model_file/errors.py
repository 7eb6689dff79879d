"""The error for a model file that cannot be opened."""


class ModelFileError(ValueError):
    """A file is no model file, is damaged, or needs a newer tinyml."""
