"""The `harnessd start` command."""

from harnessd.cli.output import print_line
from harnessd.daemon import client


def start_daemon() -> None:
    """Start the daemon. Hooks also start it on demand."""
    print_line(f"harnessd is running, pid {client.start_daemon()['pid']}.")


COMMAND = start_daemon
