"""The far end of a tunnel. It runs from the folder that `remote.install` has sent."""
