"""The GPU Fractioning operator and its node daemons."""
