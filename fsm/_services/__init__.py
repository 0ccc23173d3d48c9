"""Services: who may call one now, and whether a failure is the work's or the service's."""
