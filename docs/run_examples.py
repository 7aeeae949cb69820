"""Run every example in the README and the manual, each page in an empty folder of its own.

`bash` and `python` blocks run in order, and a `toml` block whose first line is `# name.toml` is
written to that file. `console` blocks are installs and benchmarks, which are not examples.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(bash|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Studies run with one replication, to show that the command works. docs/papers.md has the full runs.
STUDY = re.compile(r"^(irtfit study (?!.*--show-design).*)$", re.MULTILINE)


def run_page(page):
    environment = os.environ | {"MPLBACKEND": "agg"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    blocks, program = BLOCK.findall(page.read_text("utf-8")), ""
    with tempfile.TemporaryDirectory() as folder:
        for language, code in blocks:
            if language == "toml":
                Path(folder, code.partition("\n")[0].removeprefix("# ")).write_text(code, "utf-8")
                continue
            if language == "python":  # A page's blocks make one program, so each repeats those before it.
                program += code
                command = [sys.executable, "-c", program]
            else:
                command = ["bash", "-e", "-c", STUDY.sub(r"\1 --replications 1", code)]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{page.name}: this example failed:\n{code}\n{done.stderr}")
    print(f"{page.name}: {len(blocks)} examples ran", flush=True)


if __name__ == "__main__":
    for path in (
        map(Path, sys.argv[1:]) if sys.argv[1:] else [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    ):
        run_page(path)
