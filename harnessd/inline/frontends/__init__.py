"""Language frontends, each of which lowers source text to the IR in `inline/ir.py`."""
