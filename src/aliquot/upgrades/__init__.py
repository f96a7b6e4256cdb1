"""Works out, with no cluster, what changes between two sets of versions."""
