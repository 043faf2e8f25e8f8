"""The detectors: a base class, then one short file each."""
