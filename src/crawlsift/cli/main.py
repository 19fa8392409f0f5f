"""The `crawlsift` program: its commands, and the turning of errors into messages."""

import errno
import gc
import io
import os
import pkgutil
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from crawlsift.cli import commands
from crawlsift.cli.options import PANELS
from crawlsift.cli.signals import run_until_signal
from crawlsift.errors import CrawlsiftError, UsageError, raise_storage_error_in
from crawlsift.runner.tuning import tune_process

_CHANGE_NO_RESULT = ("threads", "memory")
_TAKE_SEVERAL = ("--against", "--with")
_FIRST_IN_PANEL = ("dedupe", "ingest", "status", "tune")


def _show_version(wanted: bool) -> None:
    if wanted:
        import crawlsift

        print(f"crawlsift {crawlsift.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Remove duplicates from web crawls as they arrive, and see how crawls overlap.

    Once: `crawlsift dedupe crawl -o clean`

    As crawls arrive: `crawlsift ingest lake --each crawls`, then `crawlsift export lake clean`
    """


def _flush(*_: object, **__: object) -> None:
    """Here a closed pipe or a full disk is handled; at exit Python would only mutter about it."""
    sys.stdout.flush()


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer's help would show `--each <bool>`, as if a flag took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def _with_options_repeated(args: list[str]) -> Iterator[str]:
    """`--against a b` as `--against a --against b`, or Typer would take b for a source."""
    option, values = "", 0
    for at, each in enumerate(args):
        if each == "--":
            yield from args[at:]
            return
        if each.startswith("-"):
            option, values = each.partition("=")[0], int("=" in each)
        elif option in _TAKE_SEVERAL and (values := values + 1) > 1:
            yield option
        yield each


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would let an option's second value replace its first, in silence."""
        args = list(_with_options_repeated(args))
        single = [
            option
            for option in self.params
            if isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
        ]
        for option in single:
            option.multiple = True
        parser = self.make_parser(ctx)
        for option in single:
            option.multiple = False
        given = parser.parse_args(list(args))[0]
        for option in single:
            values = list(dict.fromkeys(given.get(option.name or "", ())))
            if len(values) > 1 and option.name not in _CHANGE_NO_RESULT:
                first, second = map(repr, values[:2])
                ctx.fail(f"{option.opts[0]} takes one value, but was given {first} and {second}.")
        return super().parse_args(ctx, args)


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Group,
        callback=_program,
        result_callback=_flush,
        no_args_is_help=True,
        rich_markup_mode="markdown",
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    modules = {name: import_module(f"{commands.__name__}.{name}") for name in names}
    names.sort(key=lambda name: (PANELS.index(modules[name].PANEL), name not in _FIRST_IN_PANEL))
    for name in names:
        module = modules[name]
        app.command(name, cls=_Command, rich_help_panel=module.PANEL)(getattr(module, name))
    return app


def _system_error(error: OSError) -> str:
    from crawlsift.storage.folder import STAGING_PREFIX

    cause = str(error)
    if error.errno == errno.ENOSPC and not error.filename:  # any other folder has named itself
        import tempfile

        cause = f"The temporary folder {tempfile.gettempdir()} (TMPDIR) is full"
    if isinstance(error.filename, str):
        folder, name = os.path.split(error.filename)
        # A half-written file's name means nothing to the user.
        place = f"Cannot write in {folder}" if name.startswith(STAGING_PREFIX) else error.filename
        cause = f"{place}: {error.strerror}"
    return f"{cause.rstrip('.')}. Fix that and run again: finished work is kept."


def main() -> None:
    try:
        try:
            build_app()(prog_name="crawlsift")
        except Exception as error:
            if type(error).__module__.lstrip("_").startswith("duckdb"):
                raise_storage_error_in(error)
            raise
    except (CrawlsiftError, OSError) as error:
        from crawlsift.cli.output import complain

        complain("Error", _system_error(error) if isinstance(error, OSError) else str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)


def program() -> None:
    """`main`, in a process of its own that it may tune."""
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file gets UTF-8 in any locale, and a terminal gets escapes for what it cannot show.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        run_until_signal(main)
    finally:
        gc.freeze()
        try:
            _flush()
        except OSError:  # reported already; Python would try again, and exit with 120
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
