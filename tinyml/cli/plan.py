"""Choose the cheapest schedule that keeps a room comfortable, over a saved forecaster's horizon.
Prints CSV. A row's controls hold during the step that ends at its time. Standard error gets the
cost and the discomfort beside a plain thermostat's."""

from argparse import ArgumentParser, Namespace
from typing import Any

from tinyml.cli.outputs import check_outputs
from tinyml.cli.table_options import add_table_options, table_options

_FORMS = "a range, as ac_kw=0:2.5, or levels, as ac_kw=0,1,2.5"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="from 'tinyml forecast --known COL... --save'")
    add("files", metavar="LOG", nargs="+", help="sensor logs, up to now")
    add("--future", metavar="FILE", help="the other known columns, and any prices and limits")
    add(
        "--control",
        metavar="COL=VALUES",
        action="extend",
        nargs="+",
        required=True,
        help=_FORMS,
    )
    add(
        "--comfort",
        metavar="LOW:HIGH",
        required=True,
        help="numbers or columns of --future, as 22:25 or low:high; leave one out for no limit",
    )
    add("--price", metavar="COL", default="1", help="a column of --future, or a number")
    add("--min-run", metavar="TIME", help="the least time for which a control keeps a value")
    add("--replan", metavar="TIME", default="1h", help="how soon you plan again (default: 1h)")
    add("--plot", metavar="PNG", help="draw the plan, the band and the prices")
    add_table_options(parser)


def run(arguments: Namespace) -> None:
    check_outputs({"plot": arguments.plot}, [arguments.model, *arguments.files, arguments.future])
    control, comfort = _controls(arguments.control), _comfort(arguments.comfort)
    if arguments.plot:
        from tinyml.plots.figures import picture_format

        picture_format(arguments.plot)
    from tinyml.cli.printing import print_csv, print_report
    from tinyml.cli.saved_forecasters import FLOAT_FORMAT, read_plan
    from tinyml.forecasting.forecaster import Forecaster
    from tinyml.loading import load
    from tinyml.readings.report import report_of
    from tinyml.tables.log import read_log

    model = load(arguments.model)
    if not isinstance(model, Forecaster):
        raise ValueError(
            f"{arguments.model} holds a {type(model).__name__}; a plan needs one Forecaster"
        )
    log = read_log(arguments.files, **table_options(arguments))
    schedule = model.plan(
        log,
        read_plan(arguments, log),
        control=control,
        comfort=comfort,
        price=_number_or_name(arguments.price),
        min_run=arguments.min_run,
        replan=arguments.replan,
    )
    print_report([*report_of(log), *_summary(schedule.attrs)])
    if arguments.plot:
        from tinyml.forecasting.frames import recent_target
        from tinyml.plots.schedules import plot_schedule

        history = recent_target(model._fitted, log)
        controls = list(schedule.columns[: len(control)])
        plot_schedule(
            arguments.plot, history[history.index < schedule.index[0]], schedule, controls
        )
    print_csv(schedule, index=True, float_format=FLOAT_FORMAT)


def _controls(texts: list[str]) -> dict[str, object]:
    controls: dict[str, object] = {}
    for text in texts:
        name, _, values = text.rpartition("=")
        is_range = ":" in values
        parts = [_number_or_name(part) for part in values.split(":" if is_range else ",")]
        if (
            not name
            or len(parts) < 2
            or (is_range and len(parts) > 2)
            or {*map(type, parts)} != {float}
        ):
            raise ValueError(f"--control needs {_FORMS}; got {text!r}")
        if name in controls:
            raise ValueError(f"--control names {name!r} twice")
        controls[name] = tuple(parts) if is_range else parts
    return controls


def _comfort(text: str) -> tuple[float | str | None, float | str | None]:
    ends = [_number_or_name(end) if end.strip() else None for end in text.split(":")]
    if len(ends) != 2 or ends == [None, None]:
        raise ValueError(f"--comfort needs LOW:HIGH, as 22:25; got {text!r}")
    return ends[0], ends[1]


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _summary(totals: dict[Any, Any]) -> list[str]:
    return [
        "each row's controls hold during the step that ends at its time",
        *(
            f"{who}: cost {totals[f'{key}cost']:.4g}, "
            f"{totals[f'{key}discomfort']:.2f} degree-hours outside the band"
            for who, key in (("this plan", ""), ("a plain thermostat", "thermostat_"))
        ),
    ]
