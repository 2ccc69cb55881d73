"""What a RooWorkspace holds, as typed views of its decoded objects. Nothing here knows what a model means."""
