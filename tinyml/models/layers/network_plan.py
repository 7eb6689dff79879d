"""To be deleted: import `Layer` from `tinyml.models.layers.network`."""

from tinyml.models.layers.network import Layer as Layer
