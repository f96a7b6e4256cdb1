"""Node admission: a node with the admission taint takes tenants only after a proof has passed on it."""
