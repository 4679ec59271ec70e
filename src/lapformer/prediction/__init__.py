"""Many inputs to many masks, with a table of volumes and, on request, a review page."""
