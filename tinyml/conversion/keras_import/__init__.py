"""Reads the files that Keras 2 and 3 save, with h5py alone."""
