"""Install this clone into the virtual environment at the given path, for `make install`.

An environment of another Python version is replaced only once its successor is built and runs.
Until then, and after a failure, the hooks go on using the existing one.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().parent.parent
# Importing pip fails if the base interpreter was upgraded underneath the environment.
_VERSION_QUERY = "import pip, sys; print(sys.implementation.cache_tag)"
_IMPORT_CHECK = "import harnessd.cli.main, harnessd.daemon.server"


def is_current_environment(environment: Path) -> bool:
    """Return whether the Python of `environment` runs and has this minor version."""
    try:
        argv = [str(environment / "bin/python"), "-I", "-c", _VERSION_QUERY]
        result = subprocess.run(argv, capture_output=True, text=True)
    except OSError:
        return False
    return result.stdout.strip() == sys.implementation.cache_tag


def install_package(environment: Path) -> None:
    python = environment / "bin/python"
    pip_options = ["--quiet", "--disable-pip-version-check"]
    subprocess.run([python, "-m", "pip", "install", *pip_options, SOURCE_DIRECTORY], check=True)
    subprocess.run([python, "-I", "-c", _IMPORT_CHECK], check=True)


def preserve_library_paths(existing: Path, staged: Path) -> None:
    """Make each `lib/python3.N` of `existing` resolve to the packages in `staged`.

    Hooks name the resolved path of the package. The directory that held it stays the real one, and
    the other versions become symlinks, so `install` and `doctor` compute the hook commands that are
    already installed, and no host asks the user to trust a changed hook.
    """
    packages = sorted(existing.glob("lib/python3*/site-packages/harnessd"), key=os.path.getmtime)
    if not packages:
        return
    real_name = packages[-1].parent.parent.resolve().name
    library = Path(sysconfig.get_path("purelib", "venv", {"base": str(staged)})).parent
    if library.name != real_name:
        library.rename(library.with_name(real_name))
    for name in {library.name, *(path.parent.parent.name for path in packages)} - {real_name}:
        library.with_name(name).symlink_to(real_name)


def relocate_scripts(staged: Path, environment: Path) -> None:
    """Replace the path of `staged` with that of `environment` in shebangs and scripts."""
    # Only the end of the path, which is the same however a script quotes it.
    old_suffix, new_suffix = os.fsencode(f"/{staged.name}"), os.fsencode(f"/{environment.name}")
    for path in [staged / "pyvenv.cfg", *(staged / "bin").iterdir()]:
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            if b"\0" not in content:
                path.write_bytes(content.replace(old_suffix, new_suffix))


def rebuild_environment(environment: Path) -> None:
    staged, backup = (environment.with_name(f"{environment.name}.{end}") for end in ("new", "old"))
    if backup.exists() and not environment.exists():  # interrupted between the two renames below
        backup.rename(environment)
    shutil.rmtree(backup, ignore_errors=True)
    try:
        subprocess.run([sys.executable, "-m", "venv", "--clear", staged], check=True)
        install_package(staged)
        preserve_library_paths(environment, staged)
        relocate_scripts(staged, environment)
        if environment.exists():
            environment.rename(backup)
        staged.rename(environment)
    finally:
        if backup.exists() and not environment.exists():
            backup.rename(environment)
        shutil.rmtree(staged, ignore_errors=True)
    shutil.rmtree(backup, ignore_errors=True)


def install_environment(environment: Path) -> None:
    environment.parent.mkdir(parents=True, exist_ok=True)
    lock = os.open(environment.parent, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)  # released at exit
    if is_current_environment(environment):
        install_package(environment)
    else:
        rebuild_environment(environment)
    # Migrates the marker file that version 0.1.0 wrote for a user-wide install.
    migration = [f"{environment}/bin/python", "-I", "-m", "harnessd.hosts.user_install"]
    subprocess.run(migration, check=True)


if __name__ == "__main__":
    target = Path(sys.argv[1]).expanduser().absolute()
    try:
        install_environment(target)
    except subprocess.CalledProcessError:
        sys.exit(f"harnessd: cannot install into {target}. Fix the error above, then run again.")
    except OSError as error:
        sys.exit(f"harnessd: cannot install into {target}: {error}.")
