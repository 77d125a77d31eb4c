"""Files on this machine: reading and writing them, listings, ignore rules, folder events and grep."""
