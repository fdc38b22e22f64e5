"""Prints the dispatch code that serve.cpp includes, from routines.toml."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    table = Path(__file__).with_name("routines.toml").read_text(encoding="utf-8")
    for name, routine in tomllib.loads(table).items():
        print(f'if (request.routine == "{name}") {{', routine["cpp"].get("setup", ""), sep="\n")
        print(f"return measure_microseconds([&] {{ return {routine['cpp']['call']}; }});\n}}")
