"""The one door for readings, from files, DataFrames, dicts and streams. It needs NumPy alone."""
