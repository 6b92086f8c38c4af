"""The dssm command. Each command parses its options, calls one library function, and prints."""
