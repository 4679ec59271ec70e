"""What `predict` leaves in a folder: where each file goes, and the table of volumes."""
