"""The `rigloop` command line."""

import pkgutil
import sys
from importlib import import_module

import typer

from rigloop.cli import commands
from rigloop.cli.log_options import with_log_advice
from rigloop.cli.output import print_json
from rigloop_codegen.errors import ON_COMMAND_LINE, CheckError, UserError

EXIT_CHECK_FAILED, EXIT_USER_ERROR = 1, 2


def build_app(wanted: str = "") -> typer.Typer:
    """With just the wanted command, if there is one of that name, since each takes time to build."""
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback(help="From a small robot's logs to a verified controller on its microcontroller.")(
        lambda: None
    )
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [wanted] if wanted in names else names:
        app.command(name)(import_module(f"{commands.__name__}.{name}").command)
    return app


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    in_python = ON_COMMAND_LINE.set(True)
    app = build_app(*arguments[:1])
    try:
        app(arguments, prog_name="rigloop")
    except (UserError, CheckError, OSError) as error:
        failed_check = isinstance(error, CheckError)
        message = with_log_advice(str(error), app.registered_commands[0].callback)
        if "--json" in arguments:
            print_json({**getattr(error, "details", {}), "error": message})
        print(f"{'Failed' if failed_check else 'Error'}: {message}", file=sys.stderr)
        sys.exit(EXIT_CHECK_FAILED if failed_check else EXIT_USER_ERROR)
    finally:
        ON_COMMAND_LINE.reset(in_python)
