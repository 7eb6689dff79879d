"""Users' tables and sensor logs as DataFrames. A file passes through these in order:

    sources, workbooks   a path to delimited text
    layout/              its separator, and each table's header and rows
    parsing, sheet       the cells, a column at a time
    times/               which columns hold the time, and each row's instant
    values, cell_units   numbers in one unit, on/off states, categories and missing cells
    table                `read_table` ends here
    sensors/, log        `read_log`: one series for each sensor, and those of all files on one index

Beside them: `options`, `frames` (DataFrames as readings), `writing` and `progress`.
"""
