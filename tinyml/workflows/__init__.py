"""From users' files to arrays and back."""
