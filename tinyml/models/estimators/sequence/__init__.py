"""A recurrent layer with a linear head, trained on whole sequences."""
