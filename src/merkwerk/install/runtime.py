"""A copy of Merkwerk under the home, so that clients do not depend on a checkout.

A virtual environment cannot be moved. So each version gets a folder of its own, and clients start
a copy of its launcher in `runtime/bin`, which is replaced only once the new version runs.
"""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock

from merkwerk.errors import NotFound, StorageError
from merkwerk.storage import files

_SCRIPTS, _EXE = ("Scripts", ".exe") if os.name == "nt" else ("bin", "")
_PROGRAM = f"merkwerk{_EXE}"
_BUILD_FILES = ("pyproject.toml", "constraints.txt", "README.md", "LICENSE")


def checkout() -> Path | None:
    """The clone that this process could not run without, if any."""
    root = Path(__file__).resolve().parents[2]
    if root.name == "src" and (root.parent / "pyproject.toml").is_file():
        return root.parent
    with contextlib.suppress(metadata.PackageNotFoundError):  # `pip install .` into its .venv
        origin = json.loads(metadata.distribution("merkwerk").read_text("direct_url.json") or "{}")
        source = Path(url2pathname(urlsplit(origin.get("url", "")).path)).resolve()
        if "dir_info" in origin and root.is_relative_to(source):
            return source
    return None


def launcher(home: Path) -> Path:
    return home / "runtime/bin" / _PROGRAM


def current_program() -> Path:
    stable = Path(sys.prefix).parent / "bin" / _PROGRAM
    if stable.parents[1].name == "runtime" and stable.is_file():
        return stable
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    for scheme in schemes:
        if (path := Path(sysconfig.get_path("scripts", scheme), _PROGRAM)).is_file():
            return path
    if found := shutil.which("merkwerk"):
        return Path(found).absolute()
    raise NotFound("The merkwerk command was not found. Install the package with pip or uv.")


def install(source: Path, home: Path) -> bool:
    """Bring the runtime up to date with the checkout. Returns whether that took a change."""
    root, program = home / "runtime", launcher(home)
    files.make_folder(program.parent)
    with FileLock(root / "lock"), tempfile.TemporaryDirectory() as scratch:
        # Built from a copy, since an installer records where a package came from.
        copy = Path(scratch)
        version = _copy_sources(source, copy)
        previous = files.read_bytes(root / "current").decode(errors="replace")
        if previous.startswith(version):
            with contextlib.suppress(StorageError):
                _run(copy, program, "--help")
                return False
        folder = Path(tempfile.mkdtemp(prefix=f"{version}-", dir=root))
        try:
            _build(copy, folder)
            _switch(folder / _SCRIPTS / _PROGRAM, program)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        files.replace(root / "current", folder.name.encode())
        # Servers that are running still import from the previous version.
        for old in root.iterdir():
            if old.is_dir() and old.name not in ("bin", folder.name, previous):
                shutil.rmtree(old, ignore_errors=True)
    return True


def remove(home: Path) -> bool:
    """Returns whether it is gone. Windows keeps the files of a running program."""
    shutil.rmtree(home / "runtime", ignore_errors=True)
    return not (home / "runtime").exists()


def _copy_sources(source: Path, copy: Path) -> str:
    shutil.copytree(source / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in _BUILD_FILES:
        shutil.copyfile(source / name, copy / name)
    digest = hashlib.sha256()
    for path in sorted(path for path in copy.rglob("*") if path.is_file()):
        digest.update(bytes(path.relative_to(copy)) + b"\0" + path.read_bytes())
    return digest.hexdigest()[:12]


def _build(copy: Path, folder: Path) -> None:
    base = getattr(sys, "_base_executable", sys.executable)
    python, wanted = folder / _SCRIPTS / f"python{_EXE}", ("-c", "constraints.txt", ".")
    if uv := shutil.which("uv"):
        _run(copy, uv, "venv", "--no-project", "--python", base, folder)
        # Without bytecode the first start could outlast a client's patience.
        _run(copy, uv, "pip", "install", "--python", python, "--compile-bytecode", *wanted)
    else:
        _run(copy, base, "-m", "venv", folder)
        _run(copy, python, "-m", "pip", "install", "--disable-pip-version-check", *wanted)
    _run(copy, folder / _SCRIPTS / _PROGRAM, "selftest")


def _switch(new: Path, program: Path) -> None:
    if os.name == "nt" and program.exists():  # a running program can be renamed, not replaced
        aside = Path(tempfile.mkdtemp(dir=program.parents[1]), program.name)
        program.rename(aside)
        try:
            files.replace(program, new.read_bytes(), like=new)
        except BaseException:
            aside.replace(program)  # or clients would be left without a launcher
            raise
    else:
        files.replace(program, new.read_bytes(), like=new)


def _run(folder: Path, *command: str | Path) -> None:
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    try:
        done = subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True
        )
        if not done.returncode:
            return
        reason = " ".join((done.stderr or done.stdout).decode(errors="replace").split())[-600:]
    except OSError as error:
        reason = str(error)
    raise StorageError(
        f"The runtime could not be installed, and nothing was changed. {Path(command[0]).name} "
        f"said: {reason} Mend that and run this again, or use --no-runtime."
    )
