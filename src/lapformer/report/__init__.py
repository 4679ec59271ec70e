"""Tables, pictures and pages for people to check results by."""
