"""What users write against: workflows, stages, and the attempt that a handler is given."""
