"""Install the checkout and its locked dependencies in `.venv`, for the Makefile: `python tools/environment.py EXTRAS`.

uv installs them, since pip takes ten times as long to read the index's pages. pip fetches uv, and installs everything
itself if uv fails or if pip has a setting that uv would not follow. This runs before anything is installed, so it
imports only the standard library.
"""

import ast
import os
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

UV = "uv==0.14.0"

_VENV = Path(".venv")
_PYTHON = _VENV / "bin" / "python"
_PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile")
_UV_VARIABLES = {"index-url": "UV_DEFAULT_INDEX", "cert": "SSL_CERT_FILE"}
"""The variable that tells uv of each of these settings of pip's."""
_ONLY_FOR_PIP = {
    *("client-cert", "constraint", "extra-index-url", "keyring-provider", "no-binary", "no-index", "proxy"),
    *("require-hashes", "trusted-host"),
}


def pip_settings(listing: str) -> dict[str, str]:
    """Return the settings in the output of `pip config list` that apply to an install, as pip ranks them."""
    entries = [line.partition("=") for line in listing.splitlines()]
    return {
        name.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")
        for name, _, value in entries
        if name.startswith(section)
    }


def uv_variables(settings: dict[str, str]) -> dict[str, str] | None:
    """Return the variables with which uv takes its packages from where pip would, or None if there are none such."""
    if settings.keys() & _ONLY_FOR_PIP:
        return None
    return {variable: settings[name] for name, variable in _UV_VARIABLES.items() if name in settings}


def install_with_uv(python_with_pip: Path, wanted: list[str]) -> bool:
    """Install with uv, and return whether that worked."""
    listing = subprocess.run([python_with_pip, "-m", "pip", "config", "list"], capture_output=True, text=True)
    variables = uv_variables(pip_settings(listing.stdout))
    if listing.returncode or variables is None:
        return False
    folder = _VENV / UV.replace("==", "-")
    uv = folder / "bin" / "uv"
    fetch = [*_PIP_INSTALL, "--upgrade", "--only-binary=:all:", f"--target={folder}", UV]
    if not uv.exists() and subprocess.run([python_with_pip, *fetch], capture_output=True).returncode:
        return False
    # With no pip of its own, an activated environment would send `pip install` to the system's.
    install = ["pip", "install", "--quiet", "--system-certs", f"--python={_PYTHON}", "pip", *wanted]
    if failed := subprocess.run([uv, *install], env=os.environ | variables).returncode:
        print("uv could not install the dependencies, so pip tries now.", file=sys.stderr)
    return not failed


def _add_pip() -> Path:
    if not (_VENV / "bin" / "pip").exists():
        subprocess.run([_PYTHON, "-m", "ensurepip", "--default-pip"], stdout=subprocess.DEVNULL, check=True)
    return _PYTHON


def main(extras: str) -> int:
    if not _PYTHON.exists():
        venv.create(_VENV, symlinks=True)
    wanted = ["--constraint=constraints.txt", f"--editable=.[{extras}]"]
    try:
        # Adding pip to the environment takes longer than uv needs for the whole install.
        is_borrowed = find_spec("pip") and not (_VENV / "bin" / "pip").exists()
        if not install_with_uv(Path(sys.executable) if is_borrowed else _add_pip(), wanted):
            subprocess.run([_add_pip(), *_PIP_INSTALL, *wanted], check=True)
    except subprocess.CalledProcessError as error:  # The command has said why.
        return error.returncode
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
