"""What every model stands on: threads, configuration and array checks."""
