"""The cheapest schedule that keeps a room comfortable. It needs NumPy and HiGHS alone."""
