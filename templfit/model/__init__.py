"""The declared model: channels, samples, modifiers, parameters, and the graph of functions and pdfs."""
