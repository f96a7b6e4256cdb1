"""Why a GPU pod does not run: `gathering` or `dump` make a Snapshot, and `diagnosis` is a pure function of it."""
