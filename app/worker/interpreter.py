"""The worker's garbage collector and thread switching parameters."""

import gc
import sys


def tune_interpreter() -> None:
    """Tune the interpreter for batch processing. Call it after long-lived objects are created."""
    # Batches allocate many short-lived objects and few reference cycles. A collection delays
    # alerts in proportion to the objects that it visits, so both young generations stay small.
    gc.freeze()
    gc.set_threshold(5000, 1, 1000)
    # During a backlog, the control store's thread waits this long for the GIL after each row.
    sys.setswitchinterval(0.0005)
