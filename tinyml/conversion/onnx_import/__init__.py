"""Reads an ONNX graph by running it on symbols, so that no exporter's pattern has to be known.

A tensor that depends on the input holds, in place of numbers, the identity of the layer output that
each element is. Nodes that only move elements move those identities, and nodes that compute add a
layer. Whatever would mix rows, or has no layer, is refused.
"""
