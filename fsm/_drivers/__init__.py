"""The ways to drive a session: `run`, `arun`, the decorator and `Stepper`."""
