"""A chain of layers: what it does (`operations`), and how a batch or a stream goes through it."""

from tinyml.models.layers.network.network import Network
from tinyml.models.layers.residual import Layer

__all__ = ["Layer", "Network"]
