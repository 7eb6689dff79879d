"""From the rows of logs to one column for each sensor."""
