"""Layers, with PyTorch's conventions."""
