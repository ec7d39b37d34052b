"""`make bench`. Each benchmark module exports `run_benchmark()`, which yields `timing.Figure`s."""
