"""A small made-up table, and the answers on it that r/make.R stores."""

import json
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).with_name("r")
TABLE = pd.read_csv(FOLDER / "table.csv")
R = json.loads((FOLDER / "answers.json").read_text(encoding="utf-8"))
PLAIN = "y ~ x + z + g"
