"""Running a peer written in R."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks._report import RESULTS


def run_r(name, table, *arguments, cached=True):
    """Give NAME.R a table, and return the one that it writes; None if it cannot run."""
    script, text = Path(__file__).with_name(f"{name}.R"), table.to_csv(index=False)
    key = hashlib.sha256(f"{script.read_text()}{text}{arguments}".encode()).hexdigest()
    RESULTS.mkdir(exist_ok=True)
    output = RESULTS / f"{name}_{key[:12]}.csv"
    if not (cached and output.exists()):
        if not shutil.which("Rscript"):
            print(f"{name} did not run: there is no Rscript.")
            return None
        with tempfile.TemporaryDirectory() as folder:
            (source := Path(folder) / "input.csv").write_text(text)
            command = ["Rscript", script, source, output, *map(str, arguments)]
            run = subprocess.run(command, capture_output=True, text=True)
        if run.returncode:
            print(f"{name} did not run:\n{run.stderr}")
            return None
    return pd.read_csv(output)
