"""What an adapter may use beside `fsm` itself: `store`, `drive`, `handle` and `read`."""
