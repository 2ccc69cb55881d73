"""The methods of `combine`, one to a file. Each is the dataclass of its own flags."""
