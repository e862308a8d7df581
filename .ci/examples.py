"""Installs the wheel into an empty environment, and runs each page's examples in an empty folder.

`python` blocks of a page run as one script, and `sh` blocks as they come. A block that follows
a line `<!-- file: NAME -->` is saved under that name. Other blocks are only shown.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n)?```(\w*)\n(.*?)^```", re.M | re.S)


def install(folder: Path) -> Path:
    source, environment = folder / "source", folder / "environment"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, source], check=True)
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    wheel = next(folder.glob("ulmda-*.whl"))
    subprocess.run([environment / "bin" / "pip", "install", "--quiet", wheel], check=True)
    return environment / "bin"


def run_page(page: Path, folder: Path, programs: Path) -> None:
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": folder, "env": environment, "check": True, "stdout": subprocess.DEVNULL}
    script = ""
    for name, language, text in BLOCK.findall(page.read_text()):
        if name:
            (folder / name).write_text(text)
        elif language == "python":
            script += text
        elif language == "sh":
            subprocess.run(["bash", "-ec", text], **options)
    if script:
        (folder / "page.py").write_text(script)
        subprocess.run([programs / "python", "page.py"], **options)


def main() -> None:
    pages = [Path(name).resolve() for name in sys.argv[1:]]
    with TemporaryDirectory() as name:
        programs = install(Path(name))
        for page in pages or [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
            print(page.relative_to(ROOT), flush=True)
            with TemporaryDirectory() as folder:
                run_page(page, Path(folder), programs)


if __name__ == "__main__":
    main()
