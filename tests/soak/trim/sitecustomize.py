"""Python loads this into the gateway under test, so that SIGURG makes it give its free heap back to the system.

The gateway has glibc keep what it frees, so its resident size is that of its busiest moment. With TLS and large
answers that peak varies by more than the soak allows for growth, and a leak can hide in the free heap beneath it.
Only pages that hold nothing are given back: leaks, uncollected garbage and the pages that they pin all still count.
"""

import ctypes
import signal

if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
    signal.signal(signal.SIGURG, lambda *_: trim(0))
