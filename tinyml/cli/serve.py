"""Run forecasters and classifiers on live readings, from an MQTT broker or as JSON lines on
standard input. With --target and no model, it forecasts at once and refits daily."""

import signal
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tinyml.cli.printing import print_report
from tinyml.cli.table_options import add_table_options, table_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("models", metavar="MODEL", nargs="*", help="files from --save")
    add("--state", metavar="FOLDER", required=True, help="where readings and models are kept")
    add("--config", metavar="FILE", help="TOML: the broker, the sensors' topics, more models")
    add("--target", metavar="COL", action="append", default=[], help="a sensor to forecast")
    add("--horizon", metavar="TIME", help="how far ahead (default: 3h)")
    add("--step", metavar="TIME", help="the time between forecasts (default: 15min)")
    add("--known", metavar="COL", nargs="+", help="inputs whose future arrives too")
    add("--seed", metavar="LOG", nargs="+", help="exported logs of earlier readings")
    add_table_options(parser)  # For the seed. --timezone is the building's, too.


def run(arguments: Namespace) -> None:
    from tinyml.live.config import Config, ModelSettings, read_config, zone_named
    from tinyml.live.serving import serve

    config = read_config(arguments.config) if arguments.config else Config()
    if arguments.timezone:
        config.zone = zone_named(arguments.timezone)
    given = {name: it for name in ("horizon", "step", "known") if (it := getattr(arguments, name))}
    if given and not arguments.target:
        raise ValueError(f"--{next(iter(given))} goes with --target; a saved model has its own")
    config.models += [ModelSettings(file=Path(path)) for path in arguments.models]
    config.models += [ModelSettings(forecaster={"target": it, **given}) for it in arguments.target]
    seed = None
    if arguments.seed:
        from tinyml.tables.log import read_log

        options = table_options(arguments)
        options.update(timezone=config.zone, warn=True)  # No report is printed here.
        seed = read_log(arguments.seed, **options)

    def say(text: str) -> None:
        print_report([f"tinyml: warning: {text}"])

    # A service manager stops it this way, and the readings since the last step must be saved.
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        serve(config, arguments.state, sys.stdin.buffer, sys.stdout, say, seed)
    finally:
        signal.signal(signal.SIGTERM, before)
