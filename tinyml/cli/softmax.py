"""Fit softmax regression and predict. The input is 'n k c0 ... c(k-1) m', then the training rows of
each class in turn, then m rows of n features. Prints the most probable class of each."""

import sys
from argparse import ArgumentParser, Namespace

from tinyml.cli.problem_file import add_file_argument, read_problem


def add_arguments(parser: ArgumentParser) -> None:
    add_file_argument(parser)
    add = parser.add_argument
    add("--solver", choices=["auto", "gd"], default="auto", help="gd is batch gradient descent")
    add("--learning-rate", type=float, default=5.0, metavar="R", help="gd's first rate (default 5)")
    add("--iterations", type=int, metavar="N", help="most steps (default: until it converges)")
    add("--l2", type=float, default=1e-4, metavar="L", help="penalty on the weights (default 1e-4)")
    add("--scale", choices=["zscore", "minmax"], default="zscore", help="how to normalise features")


def run(arguments: Namespace) -> None:
    from tinyml.problems.softmax import solve_softmax

    answer = solve_softmax(
        read_problem(arguments.file),
        solver=arguments.solver,
        l2=arguments.l2,
        scale=arguments.scale,
        learning_rate=arguments.learning_rate,
        iterations=arguments.iterations,
    )
    sys.stdout.write(answer)
