"""The `harnessd stop` command."""

from harnessd.cli.output import print_line
from harnessd.daemon import client


def stop_daemon() -> None:
    """Stop the daemon. The next hook starts it again."""
    pid = client.stop_daemon()
    print_line(f"Stopped harnessd, pid {pid}." if pid else "harnessd is not running.")


COMMAND = stop_daemon
