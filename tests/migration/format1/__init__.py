"""Format 1 is what commit a1dae50 stored. `make.py` wrote the three files below with it, so never edit them."""

from pathlib import Path

DUMP = Path(__file__).with_name("dump.sql")
HISTORIES = Path(__file__).with_name("histories.jsonl")
EXPECTED = Path(__file__).with_name("expected.json")
