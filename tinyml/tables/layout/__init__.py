"""Where the tables are in a text: separator, header, rows, and the lines between them."""
