"""`harnessd lint` for source files, and `harnessd audit` for agents' instruction files."""
