"""One report on a fleet: `fleet` builds it from the clusters' reports, and the other modules write it out."""
