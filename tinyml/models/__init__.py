"""Layers and estimators: they check input, own the weights and split work over threads."""
