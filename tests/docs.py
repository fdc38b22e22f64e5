"""Compiles or runs every code block of the given Markdown pages.

Usage: docs.py PAGE...

The blocks of a page share a directory, so one may read a file that an earlier one wrote. They need
the Python package in this interpreter, and the firmware toolchain for docs/firmware.md.
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
C_FLAGS = f"-Wall -Werror -Wno-unused-function -I{ROOT}/include"
M4F_FLAGS = "-mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard --specs=nosys.specs"
MAIN_C = '#include "tenslet.h"\nint main(void) { return tlet_svd_work(3, 2) == 0; }\n'
CARGO_TOML = f"""
[package]
name = "block"
edition = "2024"

[[bin]]
name = "block"
path = "block.rs"

[dependencies]
nalgebra = "*"
tenslet.path = "{ROOT}"
"""
ENVIRONMENT = {
    "CARGO_TARGET_DIR": str(ROOT / "target"),
    **os.environ,
    "MPLBACKEND": "agg",
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
}


class BlockCheck(NamedTuple):
    file_name: str
    prelude: str
    command: str


CHECKS = {
    "python": BlockCheck("block.py", "", f"{sys.executable} -W error block.py"),
    "rust": BlockCheck("block.rs", "#![deny(warnings)]\n", "${CARGO:-cargo} run -q"),
    "c": BlockCheck(
        "block.c", '#include <stdio.h>\n#include "tenslet.h"\n', f"cc -c {C_FLAGS} block.c"
    ),
    "cpp": BlockCheck(
        "block.cpp",
        '#include <cstdio>\n#include "tenslet.hpp"\n',
        f"c++ -c -std=c++17 {C_FLAGS} block.cpp",
    ),
    "make": BlockCheck(
        "Makefile",
        f"TENSLET = {ROOT}\nCC = arm-none-eabi-gcc\nCFLAGS = {M4F_FLAGS}\n",
        "make -B main",
    ),
    "cmake": BlockCheck(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app main.c)\n",
        f"CC=arm-none-eabi-gcc CFLAGS='{M4F_FLAGS}' cmake -G Ninja -B out "
        f"-DCMAKE_SYSTEM_NAME=Generic -DTENSLET={ROOT} && cmake --build out",
    ),
}


def run_command(command: str, directory: Path, environment: dict[str, str] = ENVIRONMENT) -> None:
    result = subprocess.run(
        command, shell=True, cwd=directory, env=environment, capture_output=True, text=True
    )
    if result.returncode != 0:
        sys.exit(f"{result.stdout}{result.stderr}`{command}` exited with {result.returncode}")


def run_shell_block(block: str) -> None:
    """Skips the commands that .ci/run itself executes."""
    ci_script = (ROOT / ".ci/run").read_text(encoding="utf-8")
    for command in (line.split("#")[0].strip() for line in block.splitlines()):
        if command and not re.search(rf"^ *{re.escape(command)}( |$)", ci_script, re.M):
            run_command(command, ROOT, {**os.environ, "PATH": ENVIRONMENT["PATH"]})


def check_block(language: str, block: str, directory: Path) -> None:
    if language == "sh":
        run_shell_block(block)
    elif language == "toml":
        tomllib.loads(block)
    elif language in CHECKS:
        file_name, prelude, command = CHECKS[language]
        (directory / file_name).write_text(prelude + block, encoding="utf-8")
        run_command(command, directory)
    elif language not in ("math", "text"):
        sys.exit(f"no check for a block in the language {language!r}")


def check_page(page: Path) -> None:
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "python").symlink_to(ROOT / "python")  # for the sample data
        Path(directory, "main.c").write_text(MAIN_C, encoding="utf-8")
        Path(directory, "Cargo.toml").write_text(CARGO_TOML, encoding="utf-8")
        Path(directory, "Cargo.lock").write_bytes((ROOT / "Cargo.lock").read_bytes())
        for language, block in blocks:
            print(page, language, flush=True)
            check_block(language, block, Path(directory))


if __name__ == "__main__":
    for page in sys.argv[1:]:
        check_page(Path(page))
