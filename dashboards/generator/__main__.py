from pathlib import Path

from . import render

for name, content in render().items():
    (Path(__file__).parent.parent / name).write_text(content)
