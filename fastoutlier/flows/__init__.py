"""Anomalous traffic flows, by the KL divergence to the k-th nearest flow distribution."""
