"""The two problem formats: from a stream of numbers to the text of its answer."""
