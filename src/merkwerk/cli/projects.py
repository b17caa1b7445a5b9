"""The commands for the projects that the home knows."""

from typing import Annotated

from typer import Argument, Typer

from merkwerk.cli.options import Json, Space, open_memory
from merkwerk.cli.output import report
from merkwerk.text import counted

commands = Typer(help="List, rename and merge the projects that the memory knows.")

_Name = Annotated[str, Argument(help="A project's name, as `project list` shows it.")]


@commands.command("list")
def list_projects(space: Space = None, as_json: Json = False) -> None:
    """Show each project with its facts and its folders. A star marks the current one."""
    with open_memory(space=space) as memory:
        projects = memory.projects.all()
    lines = []
    for project in projects:
        star = "*" if project.is_current else " "
        lines.append(f"{star} {project.name:24} {counted(project.facts, 'fact')}")
        lines += (f"    {folder}" for folder in project.folders)
    report([p.as_json() for p in projects], [], as_json, *lines or ["No projects yet."])


@commands.command()
def rename(name: _Name, new_name: str, space: Space = None, as_json: Json = False) -> None:
    """Give a project another name. Its facts and the tokens that reach it follow."""
    with open_memory(space=space) as memory:
        memory.projects.rename(name, new_name)
    report({"name": new_name}, [], as_json, f"Renamed to {new_name}.")


@commands.command()
def merge(name: _Name, into: _Name, space: Space = None, as_json: Json = False) -> None:
    """Make one project part of another. A token that reached either reaches both."""
    with open_memory(space=space) as memory:
        memory.projects.merge(name, into)
    report({"name": into}, [], as_json, f"Merged into {into}.")
