"""with_langgraph.py, with blocking sockets forbidden on its loop, as `langgraph dev` has them."""

import runpy
from pathlib import Path

from blockbuster import BlockBuster

for name, function in BlockBuster().functions.items():
    if name.startswith(("socket.", "time.")):
        function.activate()
runpy.run_path(str(Path(__file__).with_name("with_langgraph.py")), run_name="__main__")
