"""cabinetry's YAML configs, with its conventions."""
