"""Makes the forecaster's pretrained network from simulated logs: `python -m pretraining`."""
