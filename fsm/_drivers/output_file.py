"""Dead: only fsm/host.py names these."""

owner_name = owner_of = read_output_file = record_name = records_folder = None
