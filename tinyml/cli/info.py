"""Show the version, the instruction set in use and the thread limit."""

from argparse import ArgumentParser, Namespace

import tinyml


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> None:
    tinyml.show_config()
