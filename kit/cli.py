"""The ``kit`` command. Each subcommand calls one public function of the library.

A bucket is the raw rows of one (stock_id, time_id), and a params file is the YAML file with a run's settings.
"""

import io
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import kit
from kit.errors import InputError, NotebookError

EXIT_SUCCESS = 0
EXIT_NOTEBOOK_ERROR = 1
EXIT_INPUT_ERROR = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT, as in a shell


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with the arguments `argv`, by default the process's, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a Windows code page cannot encode most characters
    args = build_parser().parse_args(argv)
    try:
        args.handler(args)
    except InputError as error:
        return _report_error(str(error), EXIT_INPUT_ERROR)
    except OSError as error:
        message = f"{error}. Check the path, its permissions and the free space, then repeat the command."
        return _report_error(message, EXIT_INPUT_ERROR)
    except NotebookError as error:
        return _report_error(str(error), EXIT_NOTEBOOK_ERROR)
    except KeyboardInterrupt:
        return _report_error("Interrupted. Earlier results are intact.", EXIT_INTERRUPTED)
    return EXIT_SUCCESS


def build_parser() -> ArgumentParser:
    """Build the parser of the command. A handler's docstring is the help text of its subcommand."""
    parser = ArgumentParser(prog="kit", description=kit.__doc__)
    parser.add_argument("--version", action="version", version=f"kit {kit.__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, add_arguments, handler in [
        ("run", _add_run_arguments, _handle_run),
        ("features", _add_features_arguments, _handle_features),
        ("simulate", _add_simulate_arguments, _handle_simulate),
        ("import", _add_import_arguments, _handle_import),
        ("predict", _add_predict_arguments, _handle_predict),
        ("compare", _add_compare_arguments, _handle_compare),
        ("tune", _add_tune_arguments, _handle_tune),
        ("export", _add_export_arguments, _handle_export),
        ("init", _add_init_arguments, _handle_init),
    ]:
        subparser = subparsers.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        subparser.set_defaults(handler=handler)
        add_arguments(subparser)
    return parser


def _report_error(message: str, exit_status: int) -> int:
    print(f"kit: {message}", file=sys.stderr)
    return exit_status


def _add_params_arguments(parser: ArgumentParser, *, is_required: bool) -> None:
    parser.add_argument("params", nargs=None if is_required else "?", help="a params file, or its name")
    parser.add_argument("--data", metavar="DIR", help="the data directory")
    parser.add_argument("--set", action="append", default=[], metavar="a.b=value", help="override a setting")


def _add_run_arguments(parser: ArgumentParser) -> None:
    _add_params_arguments(parser, is_required=False)
    parser.add_argument("--out", metavar="DIR", help="the run directory (default: runs/NAME)")
    parser.add_argument(
        "--overwrite", "--force", action="store_true", help="replace a finished run that has different params"
    )


def _handle_run(args: Namespace) -> None:
    """Execute the notebooks of a params file. With no arguments, run the demo."""
    kit.run(args.params, args.data, args.out, args.set, args.overwrite)


def _add_features_arguments(parser: ArgumentParser) -> None:
    _add_params_arguments(parser, is_required=True)
    parser.add_argument("--out", metavar="DIR", required=True, help="where to write features_train.parquet")


def _handle_features(args: Namespace) -> None:
    """Write only the per-bucket feature table of a params file."""
    for path, cleaning_counts in kit.write_features(args.params, args.data, args.out, args.set).items():
        print(f"Wrote {path}")
        for description, count in cleaning_counts.items():
            print(f"  {description}: {count:,}")


def _add_simulate_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dir", help="a new directory")
    parser.add_argument("--stocks", type=int, default=20, metavar="N", help="default: 20")
    parser.add_argument("--buckets", type=int, default=300, metavar="N", help="training time_ids (default: 300)")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--times", action="store_true", help="also write times.csv")


def _handle_simulate(args: Namespace) -> None:
    """Write a simulated market in the competition's layout."""
    directory = kit.simulate(args.dir, args.stocks, args.buckets, args.seed, args.times)
    print(f"Wrote simulated data to {directory}")


def _add_import_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "files", nargs="*", metavar="QUOTES [TRADES]", help="CSV or Parquet files, their directories, or quoted globs"
    )
    add_argument("--trades", nargs="+", default=[], metavar="FILES", help="trades, with or without quotes")
    add_argument("--bars", nargs="+", metavar="FILES", help="bars, whose timestamp is their opening time")
    add_argument("--out", metavar="DIR", required=True, help="a new directory")
    add_argument("--window", type=int, default=600, metavar="S", help="seconds of input (default: 600)")
    add_argument("--horizon", type=int, default=600, metavar="S", help="seconds of target (default: 600)")
    add_argument("--stride", type=int, metavar="S", help="seconds between buckets (default: the longer of the two)")
    add_argument("--sessions", metavar="09:30-11:30,13:00-15:00", help="trading hours (default: inferred from ticks)")
    add_argument("--timezone", metavar="ZONE", help="the exchange's time zone, such as Asia/Shanghai")
    add_argument("--layout", metavar="NAME", help="a vendor's layout or a layout file (default: inferred from header)")
    add_argument("--names", metavar="a,b,c", help="the columns of a file with no header")
    add_argument("--symbol", metavar="S", help="the symbol of all rows")
    add_argument(
        "--where", action="append", default=[], metavar="COLUMN=VALUE", help="read only these rows; != excludes them"
    )
    add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="another numeric column, for features to read"
    )
    add_argument(
        "--column",
        action="append",
        default=[],
        metavar="KIT_NAME=YOUR_NAME",
        help="map a column, or timestamp=DATE+TIME",
    )
    add_argument("--test-from", metavar="DATE", help="buckets from this date on are the test split")
    add_argument("--date-order", choices=["dmy", "mdy"], help="for dates such as 01/02/2024")


def _handle_import(args: Namespace) -> None:
    """Convert timestamped quotes, trades or bars to a data directory."""
    if len(args.files) == 2:
        quote_files, trade_files = args.files[:1], args.files[1:]
    else:
        # A shell expands an unquoted glob to many files, which the importer classifies by their columns.
        quote_files, trade_files = args.files, []
    columns = _parse_column_mapping(args.column)
    summary = kit.import_ticks(
        quote_files or None,
        (trade_files + args.trades) or None,
        out=args.out,
        bars=args.bars,
        window=args.window,
        horizon=args.horizon,
        stride=args.stride,
        sessions=args.sessions.split(",") if args.sessions else (),
        timezone=args.timezone,
        layout=args.layout,
        names=args.names.split(",") if args.names else (),
        symbol=args.symbol,
        where=args.where,
        keep=[name for names in args.keep for name in names.split(",")],
        columns=columns,
        test_from=args.test_from,
        date_order=args.date_order,
    )
    print(summary)


def _parse_column_mapping(assignments: Sequence[str]) -> dict[str, str]:
    columns = {}
    for assignment in assignments:
        kit_name, _, file_name = assignment.partition("=")
        if not kit_name or not file_name:
            raise InputError(
                f"--column is {assignment!r}. Write --column as KIT_NAME=YOUR_NAME, such as --column bid_price1=bid."
            )
        columns[kit_name] = file_name
    return columns


def _add_predict_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", help="the directory of a finished run or of a saved forecaster")
    parser.add_argument("--data", metavar="DIR", required=True, help="a data directory with a test split")
    parser.add_argument("--out", metavar="FILE", required=True, help="the CSV file to write")


def _handle_predict(args: Namespace) -> None:
    """Forecast a test split with a finished run. This executes any user-defined code that was saved with the run."""
    kit.predict(args.run, args.data, args.out)


def _add_compare_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="finished runs; the first is the reference")


def _handle_compare(args: Namespace) -> None:
    """Rank finished runs, with a confidence interval for each difference."""
    print(kit.compare(*args.runs))


def _add_tune_arguments(parser: ArgumentParser) -> None:
    _add_params_arguments(parser, is_required=True)
    parser.add_argument(
        "--out", metavar="DIR", help="the directory for features and the study (default: runs/NAME-tuning)"
    )
    parser.add_argument("--minutes", type=float, default=10, help="the search's time budget (default: 10)")
    parser.add_argument("--trials", type=int, metavar="N", help="also stop when the study has this many trials")
    parser.add_argument(
        "--write", metavar="FILE", help="the params file to write (default: NAME-tuned.yml in that directory)"
    )


def _handle_tune(args: Namespace) -> None:
    """Search for better hyperparameters, and write them as a params file."""
    print(kit.tune(args.params, args.data, args.out, args.set, args.minutes, args.trials, args.write))


def _add_export_arguments(parser: ArgumentParser) -> None:
    _add_params_arguments(parser, is_required=False)
    parser.add_argument("--out", metavar="DIR", required=True, help="where to write kernel.ipynb")
    parser.add_argument(
        "--from-run", metavar="RUN", help="export a finished run's models instead of training on Kaggle"
    )
    parser.add_argument("--id", metavar="OWNER/SLUG", help="the notebook's id on Kaggle")
    parser.add_argument("--title", help="5 to 50 characters that match the slug")
    parser.add_argument("--check", action="store_true", help="do a local dry run, on --data or simulated data")


def _handle_export(args: Namespace) -> None:
    """Write one Kaggle notebook that trains or, with --from-run, only forecasts."""
    export = kit.export(
        args.params,
        args.out,
        changes=args.set,
        from_run=args.from_run,
        id=args.id,
        title=args.title,
        check=args.check,
        data=args.data,
    )
    print(export)


def _add_init_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dir", help="a new directory")


def _handle_init(args: Namespace) -> None:
    """Copy the notebooks and params files to a new workspace."""
    print(f"Wrote {kit.init(args.dir)}. In that directory, try `kit run` or `jupyter lab notebooks`.")
