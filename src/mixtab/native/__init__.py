"""Machine code that knows no statistics: PyTensor graphs as tapes, and the means to run them without Python."""
