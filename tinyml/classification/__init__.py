"""From a table with a column of labels, such as a chiller's steps, to a model and its scores.

    labels       cells as classes or categories, whatever their spelling
    inputs       which columns are inputs, and how they become numbers
    classifier   `TableClassifier`: those inputs and a `SoftmaxRegression`
    scores       held-out rows, accuracy and the confusion matrix
    files        the rows of users' files, for training or for a fitted model

Only `files` needs pandas.
"""
