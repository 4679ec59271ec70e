"""The demo, and the synthetic scans that it runs on."""
