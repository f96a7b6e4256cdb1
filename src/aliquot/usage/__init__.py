"""Works out how much GPU memory a cluster has, and how much of it is booked, used and stranded.

`bookings` reads the nodes and pods. `live` or `window` adds what the exporters measured. `accounts` puts the two
together with `packing` and `suggestions`, none of which reads anything. `reading` does it all for a fleet.
"""
