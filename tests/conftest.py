import signal

# A shell's background job ignores Ctrl-C, and so would every program that the tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
