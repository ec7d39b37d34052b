"""Data types that all layers share. This package imports no other harnessd package."""
