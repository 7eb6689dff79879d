"""From a table of labels, or a plant's log of its set-point, to a model and the evidence for it.

    table, files   a DataFrame, a dict or a file as named columns, with each row's time
    sources        which of those a caller gave, and how each is read
    pace           how often a log's rows come
    resampling     readings at their own times, as whole rows
    steps          a set-point's changes as labels
    step_labels    the sizes of labels that are steps
    examples       the rows to learn from: their labels, and which columns are inputs
    inputs         an input's sensor, and what stands in for a missing reading
    survey         each input's limits and faults in training
    history        trends, means and the time of day
    recipe         from a table's cells, through the rule for readings, to features
    selection      the terms on offer, and the statistics that choose among them
    search         those choices for one log: its history and its penalty
    weights        the softmax, whose steps may share their weights
    training       examples to a fitted model
    fitted         all that a model has learnt, as data
    seen           which rows a model learnt from
    decisions      a label, or the reason for holding back
    stream         the same for rows that arrive one at a time
    validation     held-out rows, and the copies that are scored on them
    evaluation     a fitted model on rows that it has not seen
    scores         accuracy, recall, calibration and the baselines
    leaks          inputs that give the label away
    classifier     `TableClassifier`, which users call
    regression     a plain `SoftmaxRegression` applied to files

Only `files` and `regression` need pandas.
"""
