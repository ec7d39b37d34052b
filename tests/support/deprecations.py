"""Turn a deprecation warning that harnessd's code triggers into an error, in every process.

The daemon runs with `-I` and an emptied environment, so it ignores PYTHONWARNINGS. The Makefile
instead registers `raise_on_deprecation` in a `.start` file of the development environment.
"""

import warnings


def raise_on_deprecation():
    for category in (DeprecationWarning, PendingDeprecationWarning):
        warnings.filterwarnings("error", category=category, module=r"harnessd\b")
