"""Forecast a sensor from its log. Prints CSV: the forecast and its 80 per cent interval at each
step. Standard error gets what was chosen, and a backtest beside simple baselines."""

from argparse import ArgumentParser, Namespace

from tinyml.cli.outputs import check_outputs
from tinyml.cli.table_options import add_table_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="LOG", nargs="+", help="sensor logs: delimited text or .xlsx")
    add("--target", metavar="COL", required=True, help="the sensor to forecast")
    add("--horizon", metavar="TIME", default="3h", help="how far ahead (default: 3h)")
    add("--inputs", metavar="COL", nargs="+", help="default: up to 12 with few gaps")
    add("--known", metavar="COL", nargs="+", default=(), help="inputs that are planned ahead")
    add("--effects", metavar="COL=WAY", nargs="+", help="optional: COL=raises or COL=lowers")
    add("--future", metavar="FILE", help="the plan: the --known columns over the horizon")
    add("--by", metavar="COL", help="one model for each value of this column, such as a room")
    add("--jobs", metavar="N", type=int, help="processes for --by (default: one a core)")
    add("--step", metavar="TIME", help="default: the log's own, or 15min if that is finer")
    add("--lookback", metavar="TIME", help="default: 24h, or four horizons if longer")
    add("--max-gap", metavar="TIME", help="the longest gap to bridge (default: about 2h)")
    add("--save", metavar="MODEL", help="keep the model for 'predict', 'evaluate' and streams")
    add("--plot", metavar="PNG", help="draw the history, the forecast and the backtest")
    add_table_options(parser)


def run(arguments: Namespace) -> None:
    check_outputs(
        {"model": arguments.save, "plot": arguments.plot}, [*arguments.files, arguments.future]
    )
    if arguments.future and not arguments.known:
        raise ValueError("--future needs --known, to name the columns that the plan gives")
    if arguments.known and not (arguments.future or arguments.save):
        raise ValueError(
            f"--known needs a plan: --future FILE, with times and {', '.join(arguments.known)} "
            "over the horizon. To train without forecasting, give --save"
        )
    if arguments.plot:
        from tinyml.plots.figures import picture_format

        picture_format(arguments.plot)
    from tinyml.forecasting.forecaster import Forecaster

    names = "target", "horizon", "inputs", "known", "step", "lookback", "max_gap"
    effects = dict(each.rpartition("=")[::2] for each in arguments.effects or ()) or None
    model = Forecaster(effects=effects, **{name: getattr(arguments, name) for name in names})
    if arguments.by:
        from tinyml.cli.saved_fleets import train
    else:
        from tinyml.cli.saved_forecasters import train
    train(model, arguments)
