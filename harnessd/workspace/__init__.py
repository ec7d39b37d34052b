"""File system and git queries. Analysis and evaluation access the disk only through these."""
