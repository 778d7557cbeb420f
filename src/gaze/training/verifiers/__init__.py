"""The bindings for the verifiers library. Users import them from `gaze.verifiers`."""
