"""Run one LSTM layer. The input is 'T B D H', then T*B*D inputs, then Wx, Wh and b of the input,
forget, output and candidate gates. Prints every hidden state, then the final cell state."""

import sys
from argparse import ArgumentParser, Namespace

from tinyml.cli.problem_file import add_file_argument, read_problem


def add_arguments(parser: ArgumentParser) -> None:
    add_file_argument(parser)


def run(arguments: Namespace) -> None:
    from tinyml.problems.lstm import answer_in_chunks

    sys.stdout.writelines(answer_in_chunks(read_problem(arguments.file)))
