"""Softmax regression: the estimator, and the steps of its fit."""
