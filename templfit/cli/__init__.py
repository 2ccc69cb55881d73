"""The command. Each verb is a thin wrapper of one public function, and imports nothing heavy until it runs."""

import gc
import os
import sys
import warnings

import click

from templfit.base.errors import InputError, TemplfitError, TemplfitWarning
from templfit.cli import configuring, documents, figures, inference, measurement, patchsets, simulation
from templfit.cli.cms.command import cms_command
from templfit.version import __version__

# Exit statuses.
_FAILED = 1
_BAD_INPUT = 2
_INTERRUPTED = 130  # as a shell gives after Ctrl-C


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="templfit")
def command() -> None:
    """Likelihood fits for particle physics.

    INPUT is a model in any format; "-" is standard input. A terminal gets a table; a pipe, --json or --output-file
    gets JSON. The exit status is 0 when done, 1 if a fit fails and 2 for bad input.
    """
    from templfit.base.files import protecting_inputs

    click.get_current_context().with_resource(protecting_inputs())


for module in (inference, measurement, simulation, figures, documents, configuring, patchsets):
    for verb in module.verbs.commands.values():
        command.add_command(verb)
command.add_command(cms_command)


def run(arguments: list[str]) -> int:
    """Run a command line and return its exit status."""
    shown: list[str] = []

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            click.echo(f"warning: {message}", err=True)
            shown.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", TemplfitWarning)
        warnings.showwarning = show
        try:
            return command.main(arguments, "templfit", standalone_mode=False, obj=shown) or 0
        except click.ClickException as error:
            error.show()
            return error.exit_code
        except click.Abort:
            click.echo("interrupted", err=True)
            return _INTERRUPTED
        except TemplfitError as error:
            click.echo(f"error: {error}", err=True)
            return _BAD_INPUT if isinstance(error, InputError) else _FAILED
        except MemoryError:
            click.echo("error: out of memory", err=True)
            return _FAILED
        except OSError as error:  # such as from --help on a full disk
            place = f"{error.filename}: " if error.filename else ""
            click.echo(f"error: {place}{error.strerror or error}", err=True)
            return _BAD_INPUT


def _drop_unwritten_output() -> None:
    """After a failed write, Python would try again as it exits, and print that failure too."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    # Starting BLAS threads costs more than they give, and the collector would rescan a large document many times.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "1"))
    gc.set_threshold(2_000_000)
    status = run(sys.argv[1:])
    _drop_unwritten_output()
    gc.freeze()
    sys.exit(status)
