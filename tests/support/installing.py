"""`install` and other commands, in this process."""

from typer.testing import CliRunner

from merkwerk.cli.app import app


def cli(*args, status=0, typed=None):
    result = CliRunner().invoke(app, args, input=typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def install(*args, **options):
    return cli("install", "--no-runtime", *args, **options)
