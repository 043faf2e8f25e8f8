"""The command line, from file to file, and saved models."""

import io
from contextlib import redirect_stdout

import pandas as pd

from fastoutlier import load, save
from fastoutlier.cli.main import commands

from .timing import sized
from .workloads import (
    mixture,
)

TRAINING_ROWS, NEW_ROWS = sized(100_000, 2_000), sized(1_000_000, 20_000)


def run(command):
    with redirect_stdout(io.StringIO()):
        commands(command.split(), standalone_mode=False)


class Command:
    timeout = 300

    def setup_cache(self):
        table = pd.DataFrame(mixture(TRAINING_ROWS + NEW_ROWS, 10).round(4)).add_prefix("x")
        table[:TRAINING_ROWS].to_parquet("train.parquet")
        table[TRAINING_ROWS:].to_parquet("new.parquet")
        table[TRAINING_ROWS:].to_csv("new.csv", index=False)
        run("fit train.parquet --detector lof -o model.fo")
        run("score new.parquet --model model.fo")

    def setup(self):
        self.model = load("model.fo")

    def time_score_parquet(self):
        run("score new.parquet --model model.fo -o scores.parquet")

    def time_score_csv(self):
        run("score new.csv --model model.fo -o scores.csv")

    def peakmem_score_parquet(self):
        self.time_score_parquet()

    def time_save_and_load(self):
        save(self.model, "copy.fo")
        load("copy.fo")

    def timeraw_help(self):
        return """
        import contextlib, io
        from fastoutlier.cli.main import commands
        with contextlib.redirect_stdout(io.StringIO()):
            commands(["--help"], standalone_mode=False)
        """
