"""A model as one C header. The mathematics is in include/; the modules write weights and calls."""
