"""Services: whose turn it is, and whether a failure is the work's or the service's."""
