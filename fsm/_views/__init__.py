"""What people see of a run: its state, transitions, reports, diagrams and replays."""
