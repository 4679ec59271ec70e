"""What `predict` leaves in a folder: the masks, their record and table, and what to do next."""
