from pathlib import Path
WEIGHTS=Path(__file__).with_name("buildings-1.tinyml")
