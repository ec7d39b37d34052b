"""The read-only reports behind `why`, `replay` and `report`."""
