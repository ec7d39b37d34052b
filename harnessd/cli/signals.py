"""Signal handling for commands that start child processes or wait."""

import signal


def install_interrupt_handlers() -> None:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt, unless set to SIG_IGN.

    The exception runs the cleanup code that kills a child's process group. The default signal
    action would leave the child running.
    """
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) is not signal.SIG_IGN:
            signal.signal(signal_number, signal.default_int_handler)
