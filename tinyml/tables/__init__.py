"""Users' tables and sensor logs as DataFrames.

A file passes through these modules in order:

    sources, workbooks   a path to UTF-8 delimited text
    sample, layout       separator, header and first row of data, from the first lines
    trimming, parsing    lines that are no rows, and the call to pandas' parser
    sheet                the cells, a column at a time
    time_columns         which columns hold the time
    time_values          their values: text by `stamps` and `stamp_grammar`, or `numeric_times`
    instants, zones      the times of all files in one zone
    values, spellings    numbers, on/off states, categories and missing cells
    table                `read_table` ends here
    series               a log's rows as one series a sensor, from a wide or a `long_layout`
    file_roles, merging  the series of all files, named and on one index
    log                  `read_log` and `read_logs_by`

Beside them: `report` (what was done), `names` (finding columns), `writing` and `progress`.
`names`, `report` and `spellings` need NumPy alone, so saved models can use them on a gateway.
"""
