import os
import signal

# A shell's background job ignores Ctrl-C, and so would every program that the tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Options meant for this run must not reach the runs of the conformance suite that it starts.
os.environ.pop("PYTEST_ADDOPTS", None)
